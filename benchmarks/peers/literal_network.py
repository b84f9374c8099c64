"""Times Eq. (3) forward and backward in PyTorch, with no SVMs: FEATURES CONTEXT LAYERS N_LABELS.

Prints the seconds for all photos, and the pooled kernel of the first two. Deep maps do not fit in memory, so
photos go in batches; after ten seconds, the rest are assumed to take as long as those that are done.
"""

import sys
import time

import numpy as np
import torch

BATCH_BYTES = 16 << 20  # batches that stay in the cache are the fastest

cells, context = torch.from_numpy(np.load(sys.argv[1])["features"]), np.load(sys.argv[2])
layers, n_labels, root_gamma = int(sys.argv[3]), int(sys.argv[4]), float(context["gamma"]) ** 0.5
n_images, n_cells, width = cells.shape
start = np.zeros((4, n_cells, n_cells), np.float32)
start[tuple(context["links"].T)] = context["link_weights"]
P = torch.tensor(np.stack([start] * (layers - 1)), requires_grad=True)


def pooled_maps(phi0: torch.Tensor) -> torch.Tensor:
    phi = phi0
    for layer in P:
        phi = torch.cat([phi0] + [(root_gamma * P_c) @ phi for P_c in layer], dim=2)
    return phi.sum(dim=1)


first, second = pooled_maps(cells[:2]).detach()
weights = torch.randn(len(first), n_labels) / len(first)
batch = max(2, BATCH_BYTES // (4 * n_cells * len(first)))
done, begun = 0, time.perf_counter()
while done < n_images and time.perf_counter() - begun < 10:
    torch.relu(1 - pooled_maps(cells[done : done + batch]) @ weights).sum().backward()
    done = min(n_images, done + batch)
print((time.perf_counter() - begun) * n_images / done, float(first @ second))
