"""Names, and learning from few labels, incomplete labels or none."""

import csv
import json
from pathlib import Path

import named
import numpy as np
import pytest
from generated import collection, mean_precision, planted, write_problem

from ckn_cli.artifacts.predictions import Predictions
from ckn_cli.collection.collection import Collection
from ckn_cli.collection.folds import UNKNOWN, HeldOut
from ckn_cli.errors import CknError
from ckn_cli.labels import LabelTable, read_labels, write_labels
from ckn_cli.labels.keywords import read_keyword_list
from ckn_cli.model.decisions import annotate
from ckn_cli.model.omissions import fit_omissions
from ckn_cli.settings.request import Request
from ckn_cli.training.inputs import gather
from ckn_cli.training.train import train

pytestmark = pytest.mark.usefixtures("text_tower")
NEW, NEW_TRUTH, _ = named.photos(200, 1)


def from_names(features, words):
    return train(gather([(features, None)], keywords={word: word for word in words}), Request())


def write_table(name, features, truth, words=named.WORDS):
    keywords = [tuple(np.array(words)[row].tolist()) for row in truth]
    write_labels(LabelTable(features.ids[: len(truth)], keywords), Path(name))


def test_a_list_of_words_is_enough_and_no_score_is_claimed(ckn):
    named.photos(150, 0)[0].save("photos.npz"), NEW.save("new.npz")
    Path("words.txt").write_text("\n".join(["stripy: zebra", *named.WORDS[1:]]))
    trained = ckn("train", "photos.npz", "--keywords", "words.txt", "-o", "model.npz").output
    assert "no held-out score" in trained and "mAP" not in trained and "not checked probabilities" in trained
    assert "not checked probabilities" in ckn("annotate", "model.npz", "new.npz", "-o", "p.npz").stderr
    predictions = Predictions.load("p.npz")
    assert predictions.labels[0] == "stripy" and (predictions.decisions == NEW_TRUTH).mean() > 0.95


@pytest.mark.parametrize("n_images", [20, 150])
@pytest.mark.parametrize("words", [["zebra", "submarine"], [*named.WORDS, "submarine"]])
def test_a_keyword_in_no_photo_is_given_to_none(n_images, words):
    decisions = annotate(from_names(named.photos(n_images, 0)[0], words), NEW).decisions
    assert not decisions[:, -1].any() and (decisions[:, 0] == NEW_TRUTH[:, 0]).mean() > 0.95


def test_a_keyword_in_nearly_all_photos_is_given_to_them():
    (features, _, _), (new, truth, _) = (named.photos(150, seed, shares=[0.95, 0.2, 0, 0, 0, 0]) for seed in (0, 1))
    assert (annotate(from_names(features, named.WORDS[:2]), new).decisions == truth[:, :2]).mean(axis=0).min() > 0.93


def test_features_with_no_text_tower_say_which_to_use(ckn):
    write_problem("own", *planted(30, 0))
    Path("words.txt").write_text("zebra\n")
    assert (
        "--features siglip2-base"
        in ckn("train", "own.npz", "--keywords", "words.txt", "-o", "m.npz", fails=True).output
    )


def test_names_help_rare_labels_and_meaningless_ones_do_no_harm():
    features, truth, _ = named.photos(40, 0, shares=0.08, noise=1.5)
    truth, (new, new_truth, _) = truth[:, truth.any(axis=0)], named.photos(200, 1, noise=1.5)
    assert truth.shape[1] == 6

    def figure(labels, **options):
        return mean_precision(train(Collection.of([(features, truth)], labels), Request(**options)), new, new_truth)

    without = figure(named.WORDS, names=False)
    assert figure(named.WORDS) > without + 10 and figure([f"c{k}" for k in range(6)]) > without - 2


def test_keywords_add_a_label_beside_those_with_examples(ckn):
    features, truth, _ = named.photos(150, 0)
    features.save("photos.npz"), NEW.save("new.npz")
    write_table("few.csv", features, np.vstack([truth[:40, :5], np.zeros((110, 5), bool)]), named.WORDS[:5])
    Path("words.txt").write_text("Zebra\nparrot\n")
    ckn("train", "photos.npz", "few.csv", "--blank", "unknown", "--keywords", "words.txt", "-o", "model.npz")
    ckn("annotate", "model.npz", "new.npz", "-o", "p.npz")
    predictions = Predictions.load("p.npz")
    order = [predictions.labels.index(word) for word in named.WORDS]
    assert (predictions.decisions[:, order] == NEW_TRUTH).mean(axis=0).min() > 0.93
    settings = json.loads(ckn("info", "model.npz", "--json").stdout)["settings"]
    assert settings["unchecked"] == ["parrot"] and settings["quality"]["labels"]["parrot"]["recall"] is None


def test_a_handful_of_labelled_photos_does_not_undo_the_names(ckn):
    features, truth, _ = named.photos(150, 0)
    features.save("photos.npz"), NEW.save("new.npz")
    rows = [*np.flatnonzero(truth[:, 0] & ~truth[:, 1])[:3], *np.flatnonzero(~truth[:, :2].any(axis=1))[:2]]
    lines = [f"{features.ids[row]},{'zebra' * int(truth[row, 0])},yes" for row in rows]
    Path("few.csv").write_text(
        "\n".join(["image,labels,reviewed", *lines, *(f"{i},," for i in np.delete(features.ids, rows))])
    )
    Path("words.txt").write_text("\n".join(named.WORDS[:2]))
    trained = ckn("train", "photos.npz", "few.csv", "--blank", "unknown", "--keywords", "words.txt", "-o", "model.npz")
    ckn("annotate", "model.npz", "new.npz", "-o", "p.npz")
    assert (Predictions.load("p.npz").decisions == NEW_TRUTH[:, :2]).mean(axis=0).min() > 0.93
    assert "than chance" not in trained.output


@pytest.mark.parametrize("steps", [None, 1])
def test_unlabelled_photos_are_used_only_if_held_out_ones_gain(steps):
    features, truth = planted(300, 0)
    few = collection(features, np.where(np.arange(300)[:, None] < 60, truth.astype(int), UNKNOWN))
    model = train(few, Request(steps=steps))
    (reason,) = (line for line in model.settings["choices"] if "unlabelled" in line)
    chosen, other = (
        float(word.rstrip(",")) for word in reason.split() if "." in word and word[0].isdigit() and len(word) > 4
    )
    assert chosen > other - 0.11 and model.settings["n_images"] == model.quality["photos"] == 60


def test_the_rate_of_omissions_is_found_without_complete_labels():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4000, 3)) * 4 - 3
    present = rng.random(logits.shape) < 1 / (1 + np.exp(-logits))
    given = (present & (rng.random(logits.shape) < [0.3, 0.5, 0.8])).astype(np.int8)
    slope, offsets, rates = fit_omissions(HeldOut(np.arange(4000), logits / 2, given, given < 2))
    assert rates == pytest.approx([0.3, 0.5, 0.8], abs=0.06) and slope == pytest.approx(2, abs=0.4)
    assert offsets == pytest.approx(0, abs=0.5)


def test_incomplete_labels_are_filled_in_and_told_apart(ckn):
    features, truth, _ = named.photos(300, 0, shares=0.4)
    one = (np.random.default_rng(5).random(truth.shape) * truth).argmax(axis=1)[:, None] == np.arange(6)
    features.save("crawl.npz"), write_table("crawl.csv", features, truth & one)
    output = ckn("train", "crawl.npz", "crawl.csv", "--enrich", "model", "--no-names", "-o", "model.npz").output
    assert "not checked probabilities" in output and "may be omissions" in output
    ckn("enrich", "crawl.csv", "--model", "model.npz", "--features", "crawl.npz", "-o", "filled.csv")
    assert (read_labels(Path("filled.csv")).matrix(named.WORDS) == truth).mean() > 0.95
    with open("filled.csv") as file:
        for row, given in zip(csv.DictReader(file), read_labels(Path("crawl.csv")).keywords, strict=True):
            assert set(row["labels"].split(";")) - set(row["added"].split(";")) - {""} == set(given)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeffsky\r\n\r\n  Dining  table \r\n# a remark\r\nSKY", {"sky": "sky", "Dining table": "Dining table"}),
        ("c17: a red fox, asleep\nc18\ta wolf\nc19:", {"c17": "a red fox, asleep", "c18": "a wolf", "c19": "c19"}),
        ("sky, sea", "one label or several"),
        ("a: b\na: c", "line 2"),
        ("\n", "no keywords"),
    ],
)
def test_keyword_lists(tmp_path, text, expected):
    (tmp_path / "words.txt").write_text(text, newline="")
    if isinstance(expected, dict):
        assert read_keyword_list(tmp_path / "words.txt") == expected
    else:
        with pytest.raises(CknError, match=expected):
            read_keyword_list(tmp_path / "words.txt")


def test_a_misspelling_on_one_photo_does_not_spread():
    features, truth, _ = named.photos(40, 0)
    slip = np.arange(40) == truth[:, 0].argmax()
    model = train(Collection.of([(features, np.column_stack([truth, slip]))], [*named.WORDS, "zebar"]), Request())
    assert model.thresholds[-1] >= 0.25 and annotate(model, NEW).decisions[:, -1].mean() < 0.02


def test_a_handful_of_labelled_photos_does_not_spoil_the_names():
    features, truth, _ = named.photos(150, 0)
    few = np.where(np.arange(150)[:, None] < 4, truth.astype(int), UNKNOWN)
    photos = Collection.of([(features, few)], named.WORDS, keywords={word: word for word in named.WORDS})
    model = train(photos, Request())
    rare = np.flatnonzero(truth[:4].sum(axis=0) <= 2)
    assert (annotate(model, NEW).decisions == NEW_TRUTH)[:, rare].mean(axis=0).min() > 0.93
    assert all(model.quality["labels"][named.WORDS[k]]["recall"] is None for k in rare)
