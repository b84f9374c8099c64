"""Extraction beside VLFeat, OpenCV and plain timm loops, from the files to the features, on all cores."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np

from benchmarks.measuring import PEERS, Run, ckn, run, show
from ckn_cli.features import bow, sift
from ckn_cli.features.options import BACKBONES
from ckn_cli.labels import read_labels
from ckn_cli.metrics.ranking import average_precision
from ckn_cli.photos.reading import read_photo

SIFT_PHOTOS, DEEP_PHOTOS = 400, 128
# A name with no tag after a dot gets random weights, which are as fast as any.
TIMM_NETWORKS = {name: BACKBONES[name] for name in ("dinov2-small", "dinov2-base")}
TIMM_NETWORKS["siglip2-base"] = "vit_base_patch16_siglip_224"


@dataclass(frozen=True)
class Contest:
    paths: list[Path]
    truth: np.ndarray  # (n_images, n_labels)
    work: Path
    peers_python: Path

    def measure(self, n_photos: int, *command: object) -> tuple[Run, dict[str, np.ndarray]]:
        listing, output = self.work / "photos.txt", self.work / "output.npz"
        listing.write_text("".join(f"{path}\n" for path in self.paths[:n_photos]))
        return run(*command, listing, output), dict(np.load(output))

    def ours(self, features: str, n_photos: int, n_to_learn_from: int) -> tuple[Run, dict[str, np.ndarray]]:
        like = self.work / "like.npz"
        ckn("extract", *self.paths[:n_to_learn_from], "--features", features, "--grid", "4x5", "-o", like)
        return self.measure(n_photos, sys.executable, "-m", "benchmarks.timed_extraction", like)

    def accuracy(self, vectors: np.ndarray) -> str:
        """Per-label mAP of leave-one-out kernel ridge regression on (n_images, width) vectors."""
        truth = self.truth[: len(vectors)]
        truth = truth[:, truth.sum(axis=0) >= 3]
        distances = 1 - unit(vectors) @ unit(vectors).T
        inverse = np.linalg.inv(np.exp(-distances / distances.mean()) + 0.3 * np.eye(len(vectors)))
        scores = truth - inverse @ truth / np.diag(inverse)[:, None]
        return f"mAP {100 * average_precision(truth, scores).mean():.1f}"


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(float)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12)


def agreement(ours: np.ndarray, theirs: np.ndarray) -> str:
    return f"median cosine with ours {np.median(np.vecdot(unit(ours), unit(theirs))):.4f}"


def row(name: str, measured: Run, ours: Run, *remarks: str) -> None:
    timings = [
        f"{1000 * float(seconds):7.1f} ms a photo, {float(seconds) / float(our_seconds):4.1f}x ours"
        for seconds, our_seconds in zip(measured.output.split(), ours.output.split(), strict=True)
    ]
    show(name, f"{timings[0]} {measured.peak_mib:6.0f} MiB", ", ".join(remarks))
    for timing in timings[1:]:
        show("  descriptors and words alone", timing)


def dense_sift(contest: Contest) -> None:
    def accuracy(result: dict[str, np.ndarray]) -> str:
        return contest.accuracy(np.sqrt(result["features"].sum(axis=1)))

    ours, result = contest.ours("bow", SIFT_PHOTOS, n_to_learn_from=SIFT_PHOTOS)
    row("ckn, bow", ours, ours, accuracy(result))
    # The peers' descriptors start 12 pixels from the edges; this crop puts ours on the same pixels.
    grey = bow.grey_levels(read_photo(contest.paths[0]).image)
    descriptors = sift.dense_sift(grey[:, : bow.LATTICE.cols * sift.STEP])[1:, 1:]
    for peer in ("VLFeat", "OpenCV"):
        measured, result = contest.measure(SIFT_PHOTOS, contest.peers_python, PEERS / "dense_sift.py", peer)
        rows, cols, _ = result["descriptors"].shape
        row(peer, measured, ours, accuracy(result), agreement(descriptors[:rows, :cols], result["descriptors"]))


def deep_features(contest: Contest, features: str, network: str, n_photos: int, dtypes: tuple[str, ...]) -> None:
    ours, result = contest.ours(features, n_photos, n_to_learn_from=1)
    row(f"ckn, {features}", ours, ours)
    for dtype in dtypes:
        measured, theirs = contest.measure(n_photos // 2, contest.peers_python, PEERS / "timm_loop.py", network, dtype)
        means = result["features"][: n_photos // 2].mean(axis=1, dtype=float)
        row(f"  timm in {dtype}", measured, ours, *[agreement(means, theirs["features"])] * ("." in network))


@contextmanager
def avx2_only(work: Path) -> Iterator[None]:
    """Hold the processes that start inside to AVX2."""
    subprocess.run(["cc", "-shared", "-fPIC", "-o", work / "avx2_only.so", PEERS.parent / "avx2_only.c"], check=True)
    with patch.dict(os.environ, LD_PRELOAD=str(work / "avx2_only.so")):
        yield


@click.command()
@click.option("--photos", type=Path, required=True, help="A label table; a random sample of its photos is used.")
@click.option("--peers-python", type=Path, required=True, help="The interpreter of the peers' environment.")
def main(photos: Path, peers_python: Path) -> None:
    """Time extraction beside its peers. VLFeat is Debian's libvlfeat1."""
    table = read_labels(photos)
    paths, chosen = table.photo_paths(), np.random.default_rng(0).permutation(len(table.ids))[:SIFT_PHOTOS]
    with tempfile.TemporaryDirectory() as work:
        contest = Contest([paths[row] for row in chosen], table.matrix()[chosen], Path(work), peers_python)
        dense_sift(contest)
        for features, network in TIMM_NETWORKS.items():
            deep_features(contest, features, network, DEEP_PHOTOS, ("bfloat16", "float32"))
        print("  Held to AVX2:", flush=True)
        with avx2_only(contest.work):
            for features, network in TIMM_NETWORKS.items():
                deep_features(contest, features, network, DEEP_PHOTOS // 2, ("float32",))


if __name__ == "__main__":
    main()
