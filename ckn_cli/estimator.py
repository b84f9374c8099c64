"""The scikit-learn face of `ckn train` and `ckn annotate`."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ckn_cli.api import Photos, listed
from ckn_cli.artifacts.feature_sets import FeatureSet
from ckn_cli.artifacts.predictions import Predictions
from ckn_cli.collection.collection import Collection
from ckn_cli.collection.folds import UNKNOWN
from ckn_cli.context.neighbourhoods import Neighbourhoods
from ckn_cli.context.network import Start
from ckn_cli.errors import CknError
from ckn_cli.estimator_inputs import as_features, as_keywords, as_truth, refuse_unscorable_fit
from ckn_cli.features.extraction import extract, wanted_for
from ckn_cli.files.outputs import protect
from ckn_cli.heads.kernel import KernelHead
from ckn_cli.heads.scorers import gram_between, squared_lengths
from ckn_cli.labels import LabelTable, fold
from ckn_cli.metrics.ranking import average_precision
from ckn_cli.model.decisions import annotate
from ckn_cli.model.file import load_model, save_model
from ckn_cli.model.model import Model
from ckn_cli.resources import limited, parse_size
from ckn_cli.settings.options import Number, Options
from ckn_cli.settings.request import Request
from ckn_cli.training.inputs import labelled_part, named_start, with_keywords
from ckn_cli.training.train import train


@dataclass(eq=False, repr=False)
class ContextKernelClassifier(MultiOutputMixin, ClassifierMixin, BaseEstimator, Options):
    """A context-aware kernel network with one classifier per label.

    X is a FeatureSet, or an array (n_images, n_cells, n_features) on `grid`, which may be flattened to two axes.
    y is a 0/1 matrix (n_images, n_labels), one class for each photo, or with a FeatureSet a label table.
    `radius`, `gamma` and `directions` are those of `ckn build-context`, `top` and `balance` those of `ckn annotate`,
    and the rest are the options of `ckn train`, where None leaves the choice to held-out photos.

    After `fit`, `model_` is the trained model, and `model_.settings` says what was chosen.
    """

    grid: tuple[int, int] = (4, 5)
    _: KW_ONLY
    keywords: str | PathLike | Mapping[str, str] | Sequence[str] | None = None
    context: str | PathLike | Start | None = None
    radius: float | None = None
    gamma: float | None = None
    directions: int | None = None
    top: int | None = None
    balance: bool = False
    jobs: int | None = None
    memory: str | None = None

    # With scikit-learn's metadata routing on, a search hands these on without being asked.
    __metadata_request__fit = {"photo_features": True, "labels": True, "reference": True}
    __metadata_request__score = {"photo_features": True}

    def fit(
        self, X: Any, y: Any = None, photo_features: Any = None, labels: list[str] | None = None, reference: Any = None
    ) -> Self:
        """`labels` names the columns of y. `reference` marks the fully labelled photos, for `enrich`."""
        if photo_features is not None:
            refuse_unscorable_fit()
        request, features, classes = Request.of(vars(self)), as_features(X, photo_features, self.grid, 2), None
        with self._budget():
            keywords = as_keywords(self.keywords)
            if y is None and keywords:
                labels, truth = [], np.zeros((len(features), 0), np.int8)
            elif isinstance(y, LabelTable):
                labels = y.vocabulary
                features, truth = labelled_part(features, y, labels)
            else:
                truth, classes = as_truth(y)
            collection = _collection(features, truth, classes if labels is None else labels, reference, keywords)
            start = named_start(features.grid, self.context, self.radius, self.gamma, self.directions)
            return self._adopt(train(collection, request, start), classes)

    def decision_function(self, X: Any, photo_features: Any = None) -> np.ndarray:
        """Each score less its label's threshold, (n_images, n_labels): raw SVM scores if `calibrate` is off."""
        scores = self._scores(X, photo_features)
        if self._one_class_each:
            return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores
        return scores - self.model_.thresholds

    @available_if(lambda self: self.calibrate or self.combine == "vote")
    def predict_proba(self, X: Any, photo_features: Any = None) -> np.ndarray:
        """Each label's probability, or its share of the vote: the `scores` of `ckn annotate`."""
        return self._scores(X, photo_features)

    def predict(self, X: Any, photo_features: Any = None) -> np.ndarray:
        """A 0/1 matrix of the labels above their thresholds or of each photo's `top` labels, or else its class."""
        predictions = self.annotate(self._features(X, photo_features))
        return (
            self.classes_[predictions.scores.argmax(axis=1)]
            if self._one_class_each
            else predictions.decisions.astype(int)
        )

    def score(self, X: Any, y: Any, photo_features: Any = None) -> float:
        """The mean average precision of the labels that occur in y, from 0 to 1."""
        features = self._features(X, photo_features)
        if isinstance(y, LabelTable):
            features, truth = labelled_part(features, y, self.labels_)
        else:
            truth = as_truth(y, self.classes_)[0]
        precisions = average_precision(truth == 1, self._scores(features), truth != UNKNOWN)
        return float(precisions[(truth == 1).any(axis=0)].mean())

    def annotate(self, photos: FeatureSet | Photos, boxes: str | None = None) -> Predictions:
        """What `ckn annotate` gives for features, or for folders, tables and single photos."""
        check_is_fitted(self)
        top = None if self.top is None else int(Number(1, math.inf, whole=True).checked("top", self.top))
        with self._budget():
            if not isinstance(photos, FeatureSet):
                photos = extract(*listed(photos), wanted_for(self.model_.layouts, self.model_.name))
            return annotate(self.model_, photos, top, boxes=boxes, balance=self.balance)

    def maps(self, X: Any, photo_features: Any = None, label: int = 0) -> np.ndarray:
        """Each photo's learned map, (n_images, width), before any outer kernel. `label` picks a classwise context."""
        head, cells = self._mapped(X, photo_features)
        return np.hstack([term.maps(own, label) for term, own in zip(head.terms, cells, strict=True)])

    def gram(
        self, X: Any, Y: Any = None, photo_features: Any = None, Y_photo_features: Any = None, label: int = 0
    ) -> np.ndarray:
        """The learned kernel between the photos X and Y, or among X. `label` picks a classwise context."""
        head, cells = self._mapped(X, photo_features)
        others = cells if Y is None else self._mapped(Y, Y_photo_features)[1]
        K = gram_between(head.terms, cells, others, head.outer_gamma, squared_lengths(head.terms, others))
        return K[label % len(K)]

    def save(self, path: str | PathLike) -> None:
        """Write a model file that the commands read."""
        check_is_fitted(self)
        protect(Path(path))
        save_model(self.model_, path)

    @classmethod
    def load(cls, path: str | PathLike) -> Self:
        """Read a model file. The parameters are the settings and the context that it was trained with."""
        model = load_model(path)
        estimator = cls((*model.grid,), **asdict(Request.recorded(model.settings)))
        if isinstance(model.start, Neighbourhoods) and model.start.is_usual:
            estimator.radius, estimator.gamma = model.start.radius, model.start.gamma
        else:
            estimator.context = model.start
        estimator.keywords = model.keywords or None
        return estimator._adopt(model, None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.classifier_tags.multi_label = True
        return tags

    def _adopt(self, model: Model, classes: np.ndarray | None) -> Self:
        self.model_, self.labels_, self._one_class_each = model, model.labels, classes is not None
        # scikit-learn's scorers take one column as 0 against 1.
        self.classes_ = np.arange(max(2, len(model.labels))) if classes is None else classes
        self.n_features_in_ = model.layouts[0].grid.n_cells * model.layouts[0].widths[0]
        return self

    def _budget(self) -> AbstractContextManager[None]:
        jobs = None if self.jobs in (None, -1) else int(Number(1, 4096, whole=True).checked("jobs", self.jobs))
        return limited(jobs, parse_size(str(self.memory)) if self.memory else None)

    def _features(self, X: Any, photo_features: Any) -> FeatureSet:
        check_is_fitted(self)
        features = as_features(X, photo_features, self.model_.layouts[0].grid)
        if not isinstance(X, FeatureSet) and (found := math.prod(features.shape[1:])) != self.n_features_in_:
            raise CknError(
                f"X has {found} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input"
            )
        return features

    def _scores(self, X: Any, photo_features: Any = None) -> np.ndarray:
        features = self._features(X, photo_features)
        with self._budget():
            scores = self.model_.scores(features)
        if self._one_class_each and (self.calibrate or self.combine == "vote"):
            return (scores + 1e-12) / (scores + 1e-12).sum(axis=1, keepdims=True, dtype=float)
        return scores

    def _mapped(self, X: Any, photo_features: Any) -> tuple[KernelHead, list[np.ndarray]]:
        features = self._features(X, photo_features)
        head = next((head for head in self.model_.heads if isinstance(head, KernelHead)), None)
        if head is None:
            raise CknError("this model has no kernel head")
        blocks = [head.cells(block) for _, block in self.model_.blocks(features)]
        return head, [np.concatenate(term) for term in zip(*blocks, strict=True)]


def _collection(
    features: FeatureSet, truth: np.ndarray, labels: Any, reference: Any, keywords: Mapping[str, str]
) -> Collection:
    if len(truth) != len(features):
        raise CknError(f"X has {len(features)} photos, but y has {len(truth)}")
    names = [str(label) for label in (range(truth.shape[1]) if labels is None else labels)]
    if not len(names) == len(set(map(fold, names))) == truth.shape[1]:
        raise CknError(f"y has {truth.shape[1]} columns, so `labels` needs as many different names")
    groups = [np.arange(len(truth))]
    if reference is not None:
        groups = [np.delete(groups[0], reference), np.unique(groups[0][reference])]
    return with_keywords([(features.select(rows), truth[rows]) for rows in groups], names, True, keywords)
