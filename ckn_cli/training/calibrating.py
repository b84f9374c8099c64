"""Calibrates a blend's held-out scores, on complete labels where there are some."""

from typing import NamedTuple

import numpy as np

from ckn_cli.collection.collection import Collection
from ckn_cli.collection.folds import UNKNOWN, HeldOut
from ckn_cli.model import chance
from ckn_cli.model.calibration import Calibration, best_thresholds, fit_calibration
from ckn_cli.model.omissions import fit_omissions

# A label with one or two examples may be a slip of the keyboard. A photo gets it only if it is ten times likelier
# than others to have it, or likelier than not.
SLIP_EXAMPLES, SLIP_LIFT = 2, 10


class Calibrated(NamedTuple):
    calibration: Calibration
    thresholds: np.ndarray
    rates: np.ndarray | None = None  # how often each present label is given, if the judges' labels were incomplete


def calibrate(pool: Collection, held_out: HeldOut, incomplete: np.ndarray) -> Calibrated:
    """`incomplete` marks the photos that may lack labels."""
    trust = chance.trust(chance.lead_over_chance(held_out))
    n_examples = np.array([len(np.unique(pool.originals[marks])) for marks in (pool.truth == 1).T])  # copies are one
    shares = (pool.truth == 1).sum(axis=0) / np.maximum((pool.truth != UNKNOWN).sum(axis=0), 1)
    lowest = (np.minimum(SLIP_LIFT * shares, 0.5) * (n_examples <= SLIP_EXAMPLES)).astype(np.float32)
    if incomplete[held_out.rows].any() and trust > 0.5:
        slope, offsets, rates = fit_omissions(held_out)
        calibration = Calibration.straight(slope, offsets)
        probabilities = calibration(held_out.scores)
        return Calibrated(
            calibration, np.maximum(best_thresholds(probabilities, probabilities.mean(axis=0)), lowest), rates
        )
    calibration, thresholds = fit_calibration(held_out, pool.truth[pool.judges], shares, trust)
    return Calibrated(calibration, np.maximum(thresholds, lowest))
