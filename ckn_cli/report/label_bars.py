"""Each label's figure under one system, beside the best of the others, as in the second paper's Figs. 3 and 4."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from ckn_cli.labels import fold
from ckn_cli.report.figures import NEGATIVE, POSITIVE, styled

MAX_LABELS = 80
BAR_INCHES = 0.16  # for each label


@styled
def label_bars_figure(figures: Mapping[str, Mapping[str, float]], measure: str) -> tuple[Figure, str]:
    """The chart and its caption, from each system's figure for each label. The first system's leads come first."""
    (name, ours), *others = figures.items()
    folded = [{fold(label): value for label, value in theirs.items()} for _, theirs in others]
    labels, values = list(ours), np.array(list(ours.values()))
    best = np.array([max((theirs[fold(label)] for theirs in folded), default=0) for label in labels])
    order, caption = np.argsort(best - values, kind="stable"), ""
    if others:
        caption = (
            f"{name} leads on {(values > best).sum()} of {len(labels)} labels, and trails on {(values < best).sum()}."
        )
    if len(order) > MAX_LABELS:
        order = np.append(order[: MAX_LABELS // 2], order[-MAX_LABELS // 2 :])
        caption += f" The {MAX_LABELS // 2} at each end are shown."

    figure = Figure(figsize=(max(5, 1 + BAR_INCHES * len(order)), 4))
    panel, places = figure.subplots(), np.arange(len(order))
    bars = [panel.bar(places - 0.2 * bool(others), values[order], 0.4 if others else 0.8, color=NEGATIVE)]
    names = [name]
    if others:
        bars.append(panel.bar(places + 0.2, best[order], 0.4, color=POSITIVE))
        names.append(others[0][0] if len(others) == 1 else f"the best of {len(others)} others")
    panel.set_xticks(places, [labels[k] for k in order], rotation=90)
    panel.set(title=measure, xlim=(-0.7, len(order) - 0.3))
    panel.grid(axis="y", alpha=0.3)
    panel.set_axisbelow(True)
    figure.legend([own[0] for own in bars], names, loc="outside lower center", ncols=2)
    return figure, caption.strip()
