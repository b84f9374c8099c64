"""Runs whole commands and notes their time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
PAPER = ("--kernel", "linear", "--outer", "none", "--pooling", "sum", "--photo-weight", "0", "--no-calibrate")


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.peak_mib:6.0f} MiB"


def run(*command: object, repeat: int = 1) -> Run:
    """The fastest of `repeat` runs."""
    runs = []
    for _ in range(repeat):
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            process = subprocess.Popen([str(word) for word in command], stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            if process.returncode:
                raise subprocess.CalledProcessError(process.returncode, process.args)
            output.seek(0)
            runs.append(Run(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read()))
    return min(runs, key=lambda one: one.seconds)


def ckn(*arguments: object, repeat: int = 1) -> Run:
    return run(sys.executable, "-m", "ckn_cli", "--quiet", *arguments, repeat=repeat)


def show(what: str, measured: object, remark: str = "") -> None:
    print(f"  {what:52} {measured}  {remark}".rstrip(), flush=True)


@dataclass(frozen=True)
class Bench:
    corel: Path
    features_folder: Path
    work: Path
    peers_python: Path

    def features(self, name: str, grid: str) -> tuple[Path, Path]:
        """Corel5k's training and test features, extracted if they are not there yet."""
        train, test = (self.features_folder / f"corel-{name}-{grid}-{split}.npz" for split in ("train", "test"))
        if not (train.exists() and test.exists()):
            options = ("--features", name, "--grid", grid, *["--no-tokens", "--no-photo-features"] * (grid == "1x1"))
            ckn("extract", self.corel / "train.csv", *options, "-o", train)
            ckn("extract", self.corel / "test.csv", "--like", train, "-o", test)
        return train, test

    @property
    def model(self) -> Path:
        return self.work / "model.npz"

    def accuracy(self, test: Path, truth: Path) -> dict[str, float]:
        """The metrics of the model trained last."""
        ckn("annotate", self.model, test, "-o", self.work / "predictions.npz")
        return metrics(self.work / "predictions.npz", truth)

    def generate(self, name: str, *shape: object) -> tuple[Path, Path]:
        """Generated features and their table. Another process makes them, so that this one stays small."""
        stem = self.work / name
        run(sys.executable, "-m", "benchmarks.generated", stem, *shape)
        return stem.with_suffix(".npz"), stem.with_suffix(".csv")


def metrics(predictions: Path, truth: Path) -> dict[str, float]:
    return json.loads(ckn("evaluate", predictions, truth, "--blank", "absent", "--json").output)
