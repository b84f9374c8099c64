"""Large collections. All features here are generated."""

from benchmarks.measuring import PAPER, Bench, ckn, show


def tenfold(bench: Bench) -> None:
    """Default training on 4,000 and 40,000 photos: 4x5, 128 features, 40 labels, --memory 8G."""
    test, runs = bench.generate("test", 2000, "4x5", 128, 40, 3, 1), []
    for n_images in (4000, 40_000):
        inputs = bench.generate("train", n_images, "4x5", 128, 40, 3, 0)
        runs.append(ckn("train", *inputs, "--memory", "8G", "-o", bench.model))
        accuracy, ratio = bench.accuracy(*test), runs[-1].seconds / runs[0].seconds
        remark = f"map_concept {accuracy['map_concept']:.1f}, f1 {accuracy['f1']:.1f}; {ratio:.1f}x the time of 4,000"
        show(f"{n_images:,} photos", runs[-1], remark)


def imageclef(bench: Bench) -> None:
    """The second paper's size: 4,096 features, 251 labels and ten SVMs each. It needs 10 GB of disk."""
    inputs = bench.generate("train", 44_272, "1x1", 4096, 251, 1, 0)
    options = (*PAPER, "--C", 1, "--ensemble", 10, "--combine", "vote")
    show("train on 44,272 photos", ckn("train", *inputs, *options, "-o", bench.model))
    features, table = bench.generate("test", 500_000, "1x1", 4096, 251, 1, 1)
    predictions = bench.work / "predictions.npz"
    show("annotate 500,000", ckn("annotate", bench.model, features, "--memory", "4G", "-o", predictions))
    features.unlink()
    show("evaluate 500,000", ckn("evaluate", predictions, table))
    show("enrich 500,000", ckn("enrich", table, "--reference", inputs[1], "-o", bench.work / "enriched.csv"))
