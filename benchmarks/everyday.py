"""The commands that have no peer."""

import os
import shutil
import time
from collections.abc import Callable
from unittest.mock import patch

import numpy as np
from huggingface_hub.constants import HF_HOME

from benchmarks.measuring import PAPER, Bench, ckn, show
from ckn_cli.artifacts.blocks import BlockArray
from ckn_cli.kernels.engines import PairTable
from ckn_cli.kernels.store import CellStore
from ckn_cli.labels import read_labels
from ckn_cli.settings.options import KERNELS, VARIANTS


def commands(bench: Bench) -> None:
    """Default training on Corel5k with bow-color, and the commands around it."""
    show("ckn --help", ckn("--help", repeat=5))
    (train, test), table, truth = (
        bench.features("bow-color", "4x5"),
        bench.corel / "train.csv",
        bench.corel / "test.csv",
    )
    show("train", ckn("train", train, table, "-o", bench.model))
    show("annotate one photo", ckn("annotate", bench.model, read_labels(truth).photo_paths()[0], repeat=3))
    predictions = bench.work / "predictions.npz"
    show("annotate 499 photos", ckn("annotate", bench.model, truth, "-o", predictions))
    show("annotate their features", ckn("annotate", bench.model, test, "-o", predictions))
    show("  with evidence boxes", ckn("annotate", bench.model, test, "--boxes", "evidence", "-o", predictions))
    show("evaluate", ckn("evaluate", predictions, truth))
    show("compare", ckn("compare", predictions, predictions, truth))
    show("enrich 4,500 photos", ckn("enrich", table, "--reference", truth, "-o", bench.work / "enriched.csv"))
    show("info", ckn("info", bench.model))
    show("labels, 4,500 rows", ckn("labels", table))
    show("report, 499 photos", ckn("report", predictions, truth, "-o", bench.work / "report.html"))
    show("audit, 4,500 photos", ckn("audit", train, table))


def folder(bench: Bench) -> None:
    """The commands for one's own photos, with siglip2-base, on a folder of Corel5k's 499 test photos."""
    photos, words, table = bench.work / "Photos", bench.work / "words.txt", read_labels(bench.corel / "test.csv")
    photos.mkdir()
    paths = [shutil.copy(path, photos) for path in table.photo_paths()]
    words.write_text("\n".join(np.array(table.vocabulary)[np.argsort(-table.matrix().sum(axis=0))[:20]]))
    with patch.dict(os.environ, HF_HOME=HF_HOME, XDG_CACHE_HOME=str(bench.work / "cache")):  # with no names in it
        for what in "train from 20 words", "  again":
            show(what, ckn("train", photos, "--keywords", words, "-o", bench.model))
        predictions = bench.work / "predictions.npz"
        show("annotate one photo", ckn("annotate", bench.model, paths[0], repeat=3))
        show("annotate all, with --xmp", ckn("annotate", bench.model, photos, "--xmp", "-o", predictions))
        show("report, for review", ckn("report", predictions, "-o", bench.work / "review.html"))
        show("untag", ckn("untag", photos))


def variants(bench: Bench) -> None:
    """Each variant and kernel: four steps on generated features, 4x5, 500 features, 40 labels."""
    for n_images in (500, 3000):
        inputs = bench.generate("train", n_images, "4x5", 500, 40, 3, 0)
        rows = [("linear", variant) for variant in VARIANTS]
        for kernel, variant in rows + [(kernel, "layerwise") for kernel in KERNELS[1:]]:
            options = (*PAPER, "--C", 1, "--steps", 4, "--kernel", kernel, "--variant", variant)
            show(f"{n_images} photos, {kernel}, {variant}", ckn("train", *inputs, *options, "-o", bench.model))


def _rate(work: Callable[[], object], operations: float) -> float:
    """The best of three, in GFLOP/s."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return operations / min(times) / 1e9


def peak(bench: Bench) -> None:
    """The stages that matrix products bound, as a share of this machine's float32 peak."""
    rng = np.random.default_rng(0)
    A = rng.random((4000, 4000), np.float32)
    best = _rate(lambda: A @ A, 2 * 4000**3)
    show("a 4000 x 4000 product", f"{best:5.0f} GFLOP/s")
    store = CellStore(BlockArray.of(rng.random((4500, 20, 500), np.float32)))
    linear, M, poly = store.engine("linear", "root"), np.eye(20) + 1, store.cell_map("poly", "root")
    coefs, cells = rng.random((260, 4500), np.float32), poly(next(store.raw.blocks(1500)))
    stages = {
        "Gram matrix, 4,500 photos, 4x5, 500 words": (lambda: linear.gram(M), 4500**2 * 10_000),
        "gradient, 260 labels": (lambda: linear.moment(coefs), 2 * 260 * 4500 * 10_000),
        "poly kernel's table, 1,500 photos": (lambda: PairTable(cells, poly), (1500 * 20) ** 2 * 500),
    }
    for name, (work, operations) in stages.items():
        rate = _rate(work, operations)
        show(name, f"{rate:5.0f} GFLOP/s", f"{100 * rate / best:.0f}% of the peak")
