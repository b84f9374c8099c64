"""Trains a peer's linear SVMs and writes its predictions: PEER TRAIN.npz TRAIN.csv TEST.npz OUTPUT.npz.

Features are normalised as ckn does. Each peer keeps its own defaults, and gets all cores. A PEER that ends in ", tuned"
chooses C from three values by the mAP on three folds.
"""

import csv
import sys

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, KFold

peer, train_path, table_path, test_path, output = sys.argv[1:]


def vectors(path: str) -> tuple[np.ndarray, np.ndarray]:
    file = np.load(path)
    X = file["features"][:, 0].astype(float)
    X = np.sqrt(X) if X.min() >= 0 else X
    return X / np.linalg.norm(X, axis=1, keepdims=True), file["ids"]


(X, ids), (X_test, test_ids) = vectors(train_path), vectors(test_path)
with open(table_path, newline="") as table:
    keywords = {row["image"]: set(row["labels"].split(";")) - {""} for row in csv.DictReader(table)}
labels = sorted(set().union(*keywords.values()))
Y = np.array([[label in keywords[name] for label in labels] for name in ids], int)


class Peer(BaseEstimator):
    def __init__(self, C: float = 1) -> None:
        self.C = C

    def fit(self, X: np.ndarray, Y: np.ndarray) -> "Peer":
        if peer.startswith("scikit-learn"):
            from sklearn.multiclass import OneVsRestClassifier
            from sklearn.svm import LinearSVC

            self.scores_ = OneVsRestClassifier(LinearSVC(C=self.C), n_jobs=-1).fit(X, Y).decision_function
            return self
        from libmultilabel import linear
        from scipy import sparse

        class Labels(sparse.csc_matrix):
            """LibMultiLabel 0.10 counts each label's photos along axis 2, which today's SciPy refuses."""

            def sum(self, axis: int | None = None, **options: object) -> np.ndarray:
                return super().sum(0 if axis == 2 else axis, **options)

        train = getattr(linear, peer.removesuffix(", tuned"))
        model = train(Labels(Y), sparse.csr_matrix(X), options=f"-c {self.C}", verbose=False)
        self.scores_ = lambda new: np.asarray(model.predict_values(sparse.csr_matrix(new)))
        return self

    def score(self, X: np.ndarray, Y: np.ndarray) -> float:
        return average_precision_score(Y[:, Y.any(axis=0)], self.scores_(X)[:, Y.any(axis=0)])


if peer.endswith(", tuned"):
    search = GridSearchCV(Peer(), {"C": [0.1, 1, 10]}, cv=KFold(3, shuffle=True, random_state=0), error_score="raise")
    scores = search.fit(X, Y).best_estimator_.scores_(X_test)
else:
    scores = Peer().fit(X, Y).scores_(X_test)
np.savez(output, ids=test_ids, labels=labels, scores=scores, decisions=scores > 0)
