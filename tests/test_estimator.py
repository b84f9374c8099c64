import inspect
import pickle

import numpy as np
import pytest
from generated import PAPER, planted, write_problem
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import estimator_checks

from ckn_cli import ContextKernelClassifier
from ckn_cli.commands.train import command as train_command

FEATURES, Y = planted(90, 0, strength=9)
X = FEATURES.features.read()
QUICK = PAPER | {"grid": (2, 3), "steps": 2}


def test_it_has_every_option_of_train():
    options = {option.name for option in train_command.params} - {"inputs", "output", "partial", "root"}
    assert options <= set(inspect.signature(ContextKernelClassifier).parameters)


@pytest.mark.parametrize(
    "check",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_get_params_invariance",
        "check_set_params",
        "check_no_attributes_set_in_init",
        "check_parameters_default_constructible",
        "check_do_not_raise_errors_in_init_or_set_params",
    ],
)
def test_scikit_learns_checks(check):
    getattr(estimator_checks, check)("ContextKernelClassifier", ContextKernelClassifier())


def test_it_is_the_same_code_as_the_commands(ckn):
    write_problem("train", FEATURES, Y)
    ckn("train", "train.npz", "train.csv", "--kernel", "poly", "-o", "command.npz")
    ckn("annotate", "command.npz", "train.npz", "-o", "predictions.npz")
    expected = np.load("predictions.npz")
    fitted = ContextKernelClassifier((2, 3), kernel="poly").fit(X, Y, labels=expected["labels"])
    fitted.save("estimator.npz")
    ckn("annotate", "estimator.npz", "train.npz", "-o", "again.npz")
    assert np.load("again.npz")["scores"] == pytest.approx(expected["scores"], abs=1e-4)
    for estimator in (fitted, ContextKernelClassifier.load("command.npz"), pickle.loads(pickle.dumps(fitted))):
        assert estimator.predict_proba(X) == pytest.approx(expected["scores"], abs=1e-4)
        assert (estimator.predict(X) == expected["decisions"]).all()
        assert ((estimator.decision_function(X) > 0) == expected["decisions"]).all()


@pytest.mark.parametrize("scoring", [None, "average_precision", "f1_macro"])
def test_grid_search_over_a_pipeline_finds_the_better_setting(scoring):
    flatten = FunctionTransformer(lambda cells: cells.reshape(len(cells), -1))
    pipeline = make_pipeline(flatten, StandardScaler(), ContextKernelClassifier(**QUICK | {"C": 10}, variant="cf"))
    choices = {"contextkernelclassifier__pooling": ["sum", "layout"]}
    search = GridSearchCV(pipeline, choices, cv=2, scoring=scoring, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"contextkernelclassifier__pooling": "layout"}


def test_one_label_is_scored_the_right_way_round():
    estimator = ContextKernelClassifier(**QUICK | {"pooling": "layout"})
    assert cross_val_score(estimator, X, Y[:, :1], cv=2, scoring="roc_auc").min() > 0.8


def test_top_labels_and_raw_scores():
    fitted = ContextKernelClassifier(**QUICK, top=2).fit(X, Y)
    assert (fitted.predict(X).sum(axis=1) == 2).all()
    assert fitted.decision_function(X).min() < -1 and not hasattr(fitted, "predict_proba")
    with pytest.raises(NotFittedError):
        clone(fitted).predict(X)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"grid": (2, 2)}, Y, "2x2"),
        ({"kernel": "cubic"}, Y, "one of"),
        ({}, 2 * Y, "0 and 1"),
        ({}, Y[1:], "89"),
        ({"top": -1}, Y, "top must"),
        ({"ensemble": None}, Y, "ensemble must"),
        ({"memory": 2**30}, Y, "not a size"),
        ({"grid": 6}, Y, "not a grid"),
    ],
)
def test_bad_input_is_a_value_error(options, y, message):
    with pytest.raises(ValueError, match=message):
        ContextKernelClassifier(**QUICK | options).fit(X, y).predict(X)
