"""DINOv2 and SigLIP 2, straight from their weights files. On a CPU they need no PyTorch."""
