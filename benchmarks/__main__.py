import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks import everyday, scale, training
from benchmarks.measuring import Bench


def extraction(bench: Bench) -> None:
    """Dense SIFT with word assignment, and deep features for a grid."""
    photos, peers = str(bench.corel / "train.csv"), str(bench.peers_python)
    subprocess.run(
        [sys.executable, "-m", "benchmarks.extraction", "--photos", photos, "--peers-python", peers], check=True
    )


PARTS = {
    part.__name__: part
    for part in (
        *(training.tuned, training.alternation, training.linear, training.thresholds, training.classwise, extraction),
        *(everyday.commands, everyday.folder, everyday.variants, scale.tenfold, scale.many_labels, scale.imageclef),
        everyday.peak,  # last, as it makes this process large, and a child's peak memory starts from its parent's
    )
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--data", type=Path, required=True, help="Corel5k's folder, with train.csv and test.csv.")
@click.option("--features-dir", type=Path, required=True, help="Where Corel5k's features are kept between runs.")
@click.option("--peers-python", type=Path, required=True, help="The interpreter of the peers' environment.")
def main(parts: tuple[str, ...], data: Path, features_dir: Path, peers_python: Path) -> None:
    """Run these parts of the benchmark, or all of them."""
    features_dir.mkdir(parents=True, exist_ok=True)
    for name in parts or PARTS:
        print(f"{name}: {PARTS[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory(dir=features_dir) as work:
            PARTS[name](Bench(data, features_dir, Path(work), peers_python))


main()
