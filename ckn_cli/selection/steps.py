"""Chooses whether to learn a context, and for how many steps."""

from dataclasses import replace

import numpy as np

from ckn_cli.collection.collection import Collection
from ckn_cli.context.network import Network, Start
from ckn_cli.selection.judge import Judge, starting_network
from ckn_cli.selection.reasons import choose, explain, say
from ckn_cli.settings.history import History
from ckn_cli.settings.request import Request
from ckn_cli.settings.resolved import Settings
from ckn_cli.svm import alternation
from ckn_cli.svm.splits import Split, make_split, make_splits

STOPPING_PHOTOS = 800  # held-out photos that are enough to count steps
GAIN = 0.3  # points of held-out mAP that a context must add
TRIAL_PHOTOS, TRIAL_STEPS = 800, 4  # on which a larger collection first sees whether a context could pay
TRIAL_JUDGES = 100  # that a reference must have, as a third of them or more judge that trial
TRIAL_GAIN = 1.0  # there, as learning it on all the photos takes several times as long as all else

Steps = list[tuple[str, int | None]]  # each phase and its number of steps, or None to go on until it settles


def choose_steps(
    judge: Judge, request: Request, settings: Settings, reasons: list[str], history: History
) -> tuple[Settings, Steps]:
    collection, start = judge.collection, judge.start
    phases = _phases(collection, start, settings)
    if request.until_settled:
        return settings, [(phase, None) for phase in phases]
    if request.steps is not None:  # two phases share them
        halves = [request.steps // 2, request.steps - request.steps // 2]
        return settings, list(zip(phases, halves if len(phases) == 2 else [request.steps], strict=False))
    candidates = {"as it is": settings}
    if request.variant is None and _phases(collection, start, learned := replace(settings, variant="layerwise")):
        candidates = {"cf": settings, "layerwise": learned}
        if request.pooling is None and settings.pooling == "sum":
            candidates["cf with attention"] = replace(settings, pooling="attention")
        is_large = len(np.unique(collection.originals)) > 1.5 * TRIAL_PHOTOS and len(collection.judges) > TRIAL_JUDGES
        if is_large and not phases and not _could_pay(judge, candidates, reasons):
            return settings, []
    if len(candidates) == 1 and not phases:
        return settings, []

    splits = make_splits(collection, settings, STOPPING_PHOTOS)
    steps, scores = {}, {}
    for text, candidate in candidates.items():
        phases = _phases(collection, start, candidate)
        counts, networks = _count_steps(collection, candidate, splits, start, history)
        steps[text] = list(zip(phases, counts, strict=True))
        if len(candidates) > 1:
            scores[text] = judge.on(candidate, [split.held_out for split in splits], networks if phases else None)
    chosen = choose(reasons, "variant", scores, GAIN) if scores else "as it is"
    for phase, count in steps[chosen]:
        say(reasons, f"{count} {phase} steps: held-out mAP was highest there")
    if request.variant is None and steps[chosen] == [("layerwise", 0)]:
        return replace(settings, variant="handcrafted"), []
    return candidates[chosen], list(steps[chosen])


def _phases(collection: Collection, start: Start, settings: Settings) -> list[str]:
    return alternation.phases(collection, settings, starting_network(start, settings), isinstance(start, Network))


def _count_steps(
    collection: Collection, settings: Settings, splits: list[Split], start: Start, history: History
) -> tuple[list[int], list[Network]]:
    """The best number of steps for each phase, and each split's network after them.

    A learned start may have seen the held-out photos, and any step away from it would then look like a loss. So the
    steps that follow it are counted from a layerwise context that is learned again without those photos.
    """
    phases, layerwise = _phases(collection, start, settings), replace(settings, variant="layerwise")
    links = start.neighbourhoods if isinstance(start, Network) else start
    key = layerwise, links.links.tobytes(), links.weights.tobytes()
    networks = [starting_network(start, settings)] * len(splits)
    if isinstance(start, Network) and phases in (["stationary"], ["classwise"]):
        if key not in collection.held_out_contexts:
            _count_steps(collection, layerwise, splits, links, [])
        networks = collection.held_out_contexts[key]
    counts, networks = alternation.count_steps(collection, settings, splits, networks, phases, history)
    if start is links and phases == ["layerwise"]:
        collection.held_out_contexts[key] = networks
    return counts, networks


def _could_pay(judge: Judge, candidates: dict[str, Settings], reasons: list[str]) -> bool:
    """Learn each candidate briefly on a sample, and judge it by least squares on the other photos."""
    collection, seed = judge.collection, candidates["cf"].seed
    sample = collection.sample(TRIAL_PHOTOS, seed, spared=len(collection.reference) // 3)
    seen = np.flatnonzero(np.isin(collection.features.ids, sample.features.ids))
    unseen = np.intersect1d(collection.judges, collection.without(seen))
    scores = {}
    for text, settings in candidates.items():
        steps: Steps = [(phase, TRIAL_STEPS) for phase in _phases(sample, judge.start, settings)]
        network = starting_network(judge.start, settings)
        if steps:
            network = alternation.learn(sample, settings, make_split(sample, settings), network, steps, None)
        scores[text] = judge.left_out(settings, network if steps else None).among(unseen).score()
    if max(scores.values()) < scores["cf"] + TRIAL_GAIN:
        note = f", after {TRIAL_STEPS} steps on {len(sample)} other photos (to go on, it must gain {TRIAL_GAIN:g})"
        explain(reasons, "variant", "cf", scores, note)
        return False
    return True
