"""Kills each stage at random moments, and counts how often its earlier output was damaged.

Run it in a folder that `ckn demo` made:  python tests/manual/kill_stages.py DIR [KILLS]
Half of the kills come at a random time, and half as soon as the new output is being written.
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

STAGES = [
    "extract test.csv --like train.npz -o kill-features.npz",
    "build-context --grid 32x32 --radius 5 -o kill-context.npz",
    "train train.npz train.csv --kernel linear --outer-gamma 1 --pooling sum --C 1 --steps 1 -o kill-model.npz",
    "annotate kill-model.npz test.npz -o kill-predictions.npz",
    "annotate kill-model.npz test.npz -o kill-predictions.csv",
]


def content(path):
    if path.suffix == ".csv":
        return path.read_bytes()
    with np.load(path) as arrays:
        return {name: array.tobytes() for name, array in arrays.items()}


def main(folder, kills=100):
    os.chdir(folder)
    rng, landed, damaged = random.Random(0), 0, 0
    for stage in STAGES:
        command, output = [sys.executable, "-m", "ckn_cli", "-q", *stage.split()], Path(stage.split()[-1])
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, before, hits = time.perf_counter() - start, content(output), 0
        while hits < int(kills) // len(STAGES):
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            if hits % 2:
                while process.poll() is None and not any(Path().glob(".ckn-????????????.*")):
                    pass
            else:
                time.sleep(rng.uniform(0, seconds))
            process.kill()
            hits += process.wait() < 0
            damaged += content(output) != before
            for draft in Path().glob(".ckn-????????????.*"):
                draft.unlink()
        landed += hits
    print(f"{damaged} damaged of {landed} kills")
    return bool(damaged)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
