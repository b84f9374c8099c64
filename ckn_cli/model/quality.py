"""How good a model is on held-out training photos, as figures and in words."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from ckn_cli.collection.folds import UNKNOWN, HeldOut
from ckn_cli.errors import name_some

FEW_EXAMPLES = 5
WEAK_F1 = 50


class LabelQuality(TypedDict):
    examples: int
    precision: float | None  # in percent; None where no photo could tell
    recall: float | None


class Quality(TypedDict):
    photos: int  # that were held out
    precision: float | None  # over all keywords
    recall: float | None
    complete: bool  # whether the labels that judged were; if not, the precision is a lower bound
    labels: dict[str, LabelQuality]


def measure_quality(
    labels: list[str], n_examples: np.ndarray, held_out: HeldOut, thresholds: np.ndarray, complete: bool
) -> Quality:
    """`held_out` has the scores that `thresholds` apply to."""
    present, declared = held_out.truth == 1, (held_out.scores > thresholds) & (held_out.truth != UNKNOWN)
    hits, n_declared, n_present = (present & declared).sum(axis=0), declared.sum(axis=0), present.sum(axis=0)
    return Quality(
        photos=len(present),
        precision=_percent(hits.sum(), n_declared.sum()),
        recall=_percent(hits.sum(), n_present.sum()),
        complete=complete,
        labels={
            label: LabelQuality(
                examples=int(n_examples[k]),
                precision=_percent(hits[k], n_declared[k]),
                recall=_percent(hits[k], n_present[k]),
            )
            for k, label in enumerate(labels)
        },
    )


def in_words(quality: Quality) -> list[str]:
    lines, labels = [], quality["labels"]
    if quality["recall"] is None:
        lines.append("No labelled photo could check this model, so it has no held-out score.")
    elif quality["precision"] is None:
        lines.append(f"On {quality['photos']:,} held-out photos, it gives no keyword.")
    elif quality["complete"]:
        lines.append(
            f"On {quality['photos']:,} held-out photos, {quality['precision']:.0f}% of its keywords are right "
            f"(precision), and it finds {quality['recall']:.0f}% of the true ones (recall)."
        )
    else:
        lines.append(
            f"On {quality['photos']:,} held-out photos, it finds {quality['recall']:.0f}% of the given labels. "
            f"Those are {quality['precision']:.0f}% of its keywords; the rest may be omissions."
        )
    weak = {
        label: _f1(own)
        for label, own in labels.items()
        if own["examples"] >= FEW_EXAMPLES and own["recall"] is not None
    }
    groups = {
        f"Weak, with an F1 below {WEAK_F1}": [
            f"{label} ({f1:.0f})" for label, f1 in sorted(weak.items(), key=lambda item: item[1]) if f1 < WEAK_F1
        ]
        * quality["complete"],
        f"Fewer than {FEW_EXAMPLES} examples, so label some more, or correct a misspelling": [
            f"{label} ({own['examples']})" for label, own in labels.items() if 0 < own["examples"] < FEW_EXAMPLES
        ],
    }
    return lines + [f"{heading}: {name_some(names, 10)}." for heading, names in groups.items() if names]


def unchecked_note(labels: Sequence[str]) -> str:
    return (
        f"The scores of {name_some(labels)} are estimates, and not checked probabilities: "
        "too few fully labelled photos had them."
    )


def _f1(quality: LabelQuality) -> float:
    precision, recall = quality["precision"] or 0, quality["recall"] or 0
    return 2 * precision * recall / (precision + recall or 1)


def _percent(part: int, whole: int) -> float | None:
    return round(100 * float(part / whole), 1) if whole else None
