"""Labelled training photos, from one or several collections."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ckn_cli.artifacts.feature_sets import FeatureSet
from ckn_cli.artifacts.sources import CELLS, WHOLE, Layout, check_alike
from ckn_cli.collection.copies import find_originals, first_rows
from ckn_cli.collection.folds import UNKNOWN, HeldOut, make_folds, sample_rows
from ckn_cli.context.network import Network
from ckn_cli.errors import CknError
from ckn_cli.grid import Grid
from ckn_cli.kernels.engines import Engine
from ckn_cli.kernels.maps import grid_at
from ckn_cli.kernels.quadratic import axis_count
from ckn_cli.kernels.store import CellStore
from ckn_cli.kernels.terms import PhotoKernel, Place, Term
from ckn_cli.settings.resolved import Settings

Part = tuple[FeatureSet, np.ndarray]  # some photos, and their truth
NO_KEYWORDS: Mapping[str, str] = {}


@dataclass(frozen=True)
class Collection:
    """Features with their truth. It keeps the kernels last computed, so reuse it to train many models."""

    features: FeatureSet
    truth: np.ndarray  # (n_images, n_labels), int8: 1, 0 or UNKNOWN
    labels: list[str]
    reference: np.ndarray  # the rows whose labels are complete: only these are held out
    originals: np.ndarray  # for each photo, the first row of its group of near-copies
    unlabelled: FeatureSet | None = None  # further photos, that nobody has labelled
    keywords: Mapping[str, str] = field(default_factory=dict)  # the labels that a user listed, with descriptions
    _stores: dict[Place, CellStore] = field(default_factory=dict)
    # Layerwise contexts that were learned without each fold, by their settings and start.
    held_out_contexts: dict[Hashable, list[Network]] = field(default_factory=dict, init=False)
    _samples: dict[tuple[int, int, int], "Collection"] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        parts: Sequence[Part],
        labels: list[str],
        last_is_reference: bool = False,
        keywords: Mapping[str, str] = NO_KEYWORDS,
    ) -> "Collection":
        """Join the parts. The photos are put in an order of their own, so that the order given changes nothing.

        With `keywords`, which describes some labels, no photo need be labelled.
        """
        first = parts[0][0]
        for other, _ in parts[1:]:
            check_alike(other.layouts, other.name, first.layouts, first.name)
        truth = np.vstack([matrix for _, matrix in parts]).astype(np.int8, order="C")
        labelled = np.flatnonzero((truth != UNKNOWN).any(axis=1))
        if len(labelled) < 2 and (len(labelled) or not keywords):
            raise CknError(f"training needs at least two photos, and {first.name} has {len(labelled)}")
        if len(labelled) and not (truth == 1).any():
            raise CknError("no training photo has a label")
        joined = FeatureSet.concatenate([part.finite() for part, _ in parts], [str(row) for row in range(len(truth))])
        is_reference = np.arange(len(truth)) >= (len(truth) - len(parts[-1][1]) if last_is_reference else 0)
        # Equal photos are ordered by their labels.
        label_ranks = np.unique(truth.view(f"V{len(labels)}").ravel(), return_inverse=True)[1]
        order = np.lexsort((label_ranks, joined.fingerprints, is_reference))
        order, bare = order[np.isin(order, labelled)], order[~np.isin(order, labelled)]
        features, truth = replace(joined.select(order), name=first.name), truth[order]
        originals = (
            find_originals(features.sources[0].parts[CELLS], features.thumbnails, truth) if len(order) else order
        )
        return cls(
            features,
            truth,
            labels,
            np.flatnonzero(is_reference[order]),
            originals,
            joined.select(bare) if len(bare) else None,
            keywords,
        )

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def layouts(self) -> tuple[Layout, ...]:
        return self.features.layouts

    @property
    def grid(self) -> Grid:
        """The grid that the context is for."""
        return self.features.grid

    @property
    def descriptions(self) -> list[str]:
        """What each label looks like: its name, unless the user has said more."""
        return [self.keywords.get(label, label) for label in self.labels]

    @property
    def described(self) -> np.ndarray:
        """Marks the labels that the user listed."""
        return np.array([label in self.keywords for label in self.labels])

    @property
    def has_reference(self) -> bool:
        """Whether only some of the labelled photos are known to have all their labels."""
        return len(self.reference) < int((self.truth != UNKNOWN).any(axis=1).sum())

    def with_unlabelled(self, limit: int) -> "Collection":
        """These photos, and after them unlabelled ones up to `limit` in all."""
        if self.unlabelled is None or len(self) >= limit:
            return self
        count = min(len(self) + len(self.unlabelled), limit)
        features = FeatureSet.concatenate([self.features, self.unlabelled], self.features.ids + self.unlabelled.ids)
        truth = np.pad(self.truth, ((0, count - len(self)), (0, 0)), constant_values=UNKNOWN)
        originals = np.append(self.originals, np.arange(len(self), count))
        features = replace(features.select(np.arange(count)), name=self.features.name)
        return Collection(features, truth, self.labels, self.reference, originals, None, self.keywords)

    def padded(self, truth: np.ndarray) -> np.ndarray:
        """A truth of the first photos, with all that is known of the rest."""
        return np.vstack([truth, self.truth[len(truth) :]])

    @cached_property
    def judges(self) -> np.ndarray:
        """One reference photo of each group of near-copies, so that a photo saved twice has one say."""
        return self.reference[np.sort(np.unique(self.originals[self.reference], return_index=True)[1])]

    def folds(self, seed: int, enough: float = np.inf) -> list[np.ndarray]:
        """Up to five folds of the judges: as many as hold out `enough` photos between them."""
        folds = make_folds(self.truth, self.judges, seed)
        return folds[: int(np.ceil(min(len(folds), enough / len(folds[0]))))]

    def without(self, held_out: np.ndarray) -> np.ndarray:
        """The rows of all photos but these and their near-copies."""
        return np.flatnonzero(~np.isin(self.originals, self.originals[held_out]))

    def learnable(self, groups: np.ndarray) -> np.ndarray:
        """For each photo and label, whether the photos of other groups include some with it and some without."""
        learnable = np.ones(self.truth.shape, bool)
        for marks in (self.truth == 1, self.truth == 0):
            elsewhere = groups[:, None] != groups[marks.argmax(axis=0)]
            learnable &= marks.any(axis=0) & (elsewhere | (marks & elsewhere).any(axis=0))
        return learnable

    def held_out(self, folds: Sequence[np.ndarray], scores: Sequence[np.ndarray]) -> HeldOut:
        """Gather the scores that each fold got when it was held out."""
        rows, groups = np.concatenate([np.zeros(0, int), *folds]), np.zeros(len(self), int)
        for number, fold in enumerate(folds, 1):
            groups[np.isin(self.originals, self.originals[fold])] = number
        stacked, order = np.vstack([np.zeros((0, len(self.labels)), np.float32), *scores]), np.argsort(rows)
        learned = self.learnable(groups)[rows[order]] if len(rows) else stacked > 0
        return HeldOut(rows[order], stacked[order], self.truth[rows[order]], learned)

    def sample(self, count: int, seed: int, spared: int = 0) -> "Collection":
        """At most `count` photos. Reference photos come first, up to half of the sample if there are others.

        At least `spared` of them are left out.
        """
        if count >= len(self):
            return self
        if (count, seed, spared) not in self._samples:
            others = np.setdiff1d(np.arange(len(self)), self.reference)
            n_reference = min(max(count // 2, count - len(others)), len(self.reference) - spared)
            reference = sample_rows(self.truth, self.reference, n_reference, seed)
            rows = np.union1d(reference, sample_rows(self.truth, others, count - len(reference), seed))
            self._samples[count, seed, spared] = Collection(
                self.features.select(rows),
                self.truth[rows],
                self.labels,
                np.searchsorted(rows, reference),
                first_rows(self.originals[rows]),
            )
        return self._samples[count, seed, spared]

    def store(self, source: int = 0, part: str = CELLS) -> CellStore:
        place, own = Place(source, part), self.features.sources[source]
        if place not in self._stores:
            histograms = (own.extractor.recipe.parts or ()) if own.extractor and part == CELLS else ()
            cells = own.parts[part]
            self._stores[place] = CellStore(cells if part == CELLS else cells.reshaped(1, cells.shape[1]), histograms)
        return self._stores[place]

    def term_weights(self, settings: Settings) -> dict[Place, float]:
        """The terms that count. A source with no whole-photo features gives all its weight to its cells."""
        weights: dict[Place, float] = {}
        for source, (layout, share) in enumerate(zip(self.layouts, settings.source_weights, strict=True)):
            whole = settings.photo_weight if layout.widths[1] else 0
            weights |= {Place(source, CELLS): share * (1 - whole), Place(source, WHOLE): share * whole}
        return {place: weight for place, weight in weights.items() if weight}

    def engine(self, place: Place, settings: Settings) -> Engine:
        store, method = self.store(*place), settings.normalize[place.source]
        if place.part == WHOLE:
            return store.engine("linear", method if method in ("standard", "none") else store.usual_method)
        return store.engine(settings.kernel, method, settings.exact)

    def kernel(
        self, settings: Settings, network: Network, engines: Mapping[Place, Engine] | None = None
    ) -> PhotoKernel:
        """The kernel between these photos. `engines` may stand in for the terms' own."""
        terms = []
        for place, weight in self.term_weights(settings).items():
            grid = grid_at(place, self.layouts)
            M, learned = network.matrix_on(grid), network.covers(grid)
            engine = engines[place] if engines else self.engine(place, settings)
            terms.append(Term.of(place, engine, M, weight, learned))
        if settings.outer == "quadratic":
            width = sum(term.engine.cells[0].size for term in terms)
            return PhotoKernel.with_quadratic(terms, axis_count(len(self), len(self.labels), width))
        return PhotoKernel(terms, settings.outer_gamma if settings.outer == "rbf" else 0.0)
