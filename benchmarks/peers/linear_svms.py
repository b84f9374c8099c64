"""Trains a peer's linear SVMs and writes its predictions: PEER TRAIN.npz TRAIN.csv TEST.npz OUTPUT.npz.

Features are normalised as ckn does. Each peer keeps its own defaults, and gets all cores.
"""

import csv
import sys

import numpy as np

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

if peer == "scikit-learn":
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.svm import LinearSVC

    scores = OneVsRestClassifier(LinearSVC(), n_jobs=-1).fit(X, Y).decision_function(X_test)
else:
    from libmultilabel import linear
    from scipy import sparse

    class Labels(sparse.csc_matrix):
        """LibMultiLabel 0.10 counts each label's photos along axis 2, which today's SciPy refuses."""

        def sum(self, axis: int | None = None, **options: object) -> np.ndarray:
            return super().sum(0 if axis == 2 else axis, **options)

    model = getattr(linear, peer)(Labels(Y), sparse.csr_matrix(X), verbose=False)
    scores = np.asarray(model.predict_values(sparse.csr_matrix(X_test)))
np.savez(output, ids=test_ids, labels=labels, scores=scores, decisions=scores > 0)
