"""The commands from train to evaluate, on a user's own features, and what they refuse."""

import errno
import json
import os
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from generated import planted, write_problem

from ckn_cli.artifacts import container as artifacts
from ckn_cli.errors import CknError
from ckn_cli.model.file import load_model, save_model

ABSENT = ["--blank", "absent"]
QUICK = ["--kernel", "linear", "--outer", "none", "--pooling", "layout", "--C", "10", "--steps", "1", *ABSENT]


@pytest.fixture
def trained(ckn):
    write_problem("train", *planted(80, 0, strength=9))
    write_problem("test", *planted(40, 1, strength=9))
    ckn("train", "train.npz", "train.csv", *QUICK, "-o", "model.npz")
    return ckn


def rewrite(source, target, **changes):
    np.savez(target, **dict(np.load(source)) | changes)


def test_the_stages_follow_the_contract(trained):
    trained("annotate", "model.npz", "test.npz", "--top", "2", "-o", "predictions.npz")
    predictions = np.load("predictions.npz", allow_pickle=False)
    assert predictions["labels"].tolist() == ["label0", "label1", "label2", "label3"]
    assert predictions["decisions"].dtype == bool and (predictions["decisions"].sum(axis=1) == 2).all()
    assert json.loads(trained("evaluate", "predictions.npz", "test.csv", *ABSENT, "--json").stdout)["map_concept"] > 80


def test_the_listing_the_table_and_the_archive_agree(trained):
    trained("annotate", "model.npz", "test.npz", "--threshold", "0.5", "-o", "p.npz")
    trained("annotate", "model.npz", "test.npz", "--threshold", "0.5", "-o", "p.csv")
    listing = trained("annotate", "model.npz", "test.npz", "--threshold", "0.5").stdout.splitlines()
    scores, table = np.load("p.npz")["scores"], Path("p.csv").read_text().splitlines()[1:]
    for lines in (listing, table):
        assert [[f"label{k}" in line for k in range(4)] for line in lines] == (scores > 0.5).tolist()


def test_rows_are_joined_by_id_not_by_order(trained):
    header, *rows = Path("train.csv").read_text().splitlines()
    Path("shuffled.csv").write_text("\n".join([header, *rows[::-1]]))
    trained("train", "train.npz", "shuffled.csv", *QUICK, "-o", "again.npz")
    assert trained("annotate", "again.npz", "test.npz").stdout == trained("annotate", "model.npz", "test.npz").stdout


@pytest.mark.parametrize(
    "save", [np.savez_compressed, lambda *a, features, **k: np.savez(*a, features=np.asfortranarray(features), **k)]
)
def test_features_saved_in_other_ways_give_the_same_result(trained, save):
    save("other.npz", **np.load("test.npz"))
    assert trained("annotate", "model.npz", "other.npz").stdout == trained("annotate", "model.npz", "test.npz").stdout


def test_several_collections_train_as_their_union(trained):
    write_problem("other", *planted(30, 2, n_labels=5))
    result = trained("train", "train.npz", "train.csv", "other.npz", "other.csv", *QUICK, "-o", "both.npz")
    assert "5 labels from 110 photos" in result.output


def test_info_says_what_a_file_is_and_how_it_was_made(trained):
    facts = json.loads(trained("info", "model.npz", "--json").stdout)
    assert (facts["kind"], facts["grid"], facts["settings"]["C"], facts["settings"]["steps"]) == (
        "model",
        "2x3",
        10,
        1,
    )
    assert "kind: features" in trained("info", "test.npz").stdout


def test_features_from_another_codebook_are_refused(trained):
    for name, word in (("train", 1), ("test", 2)):
        extractor = json.dumps({"features": "bow"})
        rewrite(f"{name}.npz", f"{name}.npz", kind="features", extractor=extractor, extractor_codebook=[word])
    trained("train", "train.npz", "train.csv", *QUICK, "-o", "model.npz")
    assert "--like model.npz" in trained("annotate", "model.npz", "test.npz", fails=True).output
    both = ["train.npz", "train.csv", "test.npz", "test.csv"]
    assert "--like train.npz" in trained("train", *both, *ABSENT, "-o", "model.npz", fails=True).output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train train.csv train.npz", "right order"),
        ("train model.npz train.csv", "is a model file"),
        ("train train.npz", "two arguments"),
        ("train cut.npz train.csv", "damaged or cut short"),
        ("train foreign.npz train.csv", "not a ckn"),
        ("train pickled.npz train.csv", "never loaded"),
        ("train nan.npz train.csv", "7.jpg"),
        ("train train.npz test.csv", "--partial"),
        ("train signed.npz train.csv --kernel hi", "never negative"),
        ("train train.npz train.csv --context 4x5.npz", "4x5, but the features have 2x3"),
        ("train train.npz train.csv --layers 65", "from 1 to 64"),
        ("train train.npz train.csv --C nan", "C must be"),
        ("train train.npz train.csv --combine vote", "--ensemble"),
        ("train train.npz train.csv --enrich auto", "two collections"),
        ("train train.npz train.csv --memory 1M", "needs 64 MiB"),
        ("annotate test.npz model.npz", "right order"),
        ("annotate newer.npz test.npz", "Upgrade ckn"),
        ("annotate model.npz nan.npz", "7.jpg"),
        ("annotate model.npz narrow.npz", "has 19 features per cell"),
        ("annotate model.npz test.csv", "your own features"),
        ("annotate model.npz test.npz --boxes blind", "`sizes`"),
        ("build-context --grid 40x40", "limit is 1,024"),
    ],
)
def test_bad_input_gets_its_own_message_and_the_output_stays(trained, line, message):
    cells = np.load("train.npz")["features"].astype(float)
    rewrite("train.npz", "signed.npz", features=cells - 1)
    rewrite("train.npz", "narrow.npz", features=cells[:, :, 1:])
    rewrite("train.npz", "pickled.npz", ids=np.array(list(range(80)), object))
    cells[7, 0, 0] = np.nan
    rewrite("train.npz", "nan.npz", features=cells)
    rewrite("model.npz", "newer.npz", format_version=99)
    np.savez("foreign.npz", x=[1])
    Path("cut.npz").write_bytes(Path("train.npz").read_bytes()[:-300])
    trained("build-context", "-o", "4x5.npz")
    Path("out.npz").write_text("earlier")
    assert message in trained(*line.split(), *ABSENT * line.startswith("train"), "-o", "out.npz", fails=True).output
    assert Path("out.npz").read_text() == "earlier"


@pytest.mark.parametrize(
    ("output", "message"), [("train.npz", "also an input"), ("no/m.npz", "does not exist"), (".", "a folder")]
)
def test_an_unusable_output_is_refused_before_the_work(trained, output, message):
    printed = trained("train", "train.npz", "train.csv", "-o", output, fails=True).output
    assert message in printed and "Chose" not in printed


def test_a_full_disk_leaves_the_earlier_output_and_no_litter(trained, monkeypatch):
    def fill(member, *_, **__):
        member.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before, files = Path("model.npz").read_bytes(), set(os.listdir())
    monkeypatch.setattr(artifacts.npy, "write_array", fill)
    assert "No space left" in trained("train", "train.npz", "train.csv", *QUICK, "-o", "model.npz", fails=True).output
    assert Path("model.npz").read_bytes() == before and set(os.listdir()) == files


def test_a_mapped_array_is_aligned_and_checked(tmp_path):
    path, array = tmp_path / "model.npz", np.arange(5000.0).reshape(50, 100)
    artifacts.write_artifact(path, "model", {}, {"odd": np.array("é"), "array": array})
    mapped = artifacts.Artifact(path).numbers("array", mapped=True)
    assert (mapped == array).all() and not mapped.flags.owndata and mapped.ctypes.data % 64 == 0
    assert (np.load(path)["array"] == array).all()
    path.write_bytes(path.read_bytes().replace(array[40].tobytes(), array[41].tobytes()))
    with pytest.raises(CknError, match="damaged"):
        artifacts.Artifact(path).numbers("array", mapped=True)


def test_a_model_with_any_part_missing_is_refused(trained):
    with zipfile.ZipFile("model.npz") as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
    for name in set(names) - {"format_version", "radius"}:
        np.savez("less.npz", **{key: array for key, array in np.load("model.npz").items() if key != name})
        assert "less.npz" in trained("annotate", "less.npz", "test.npz", fails=True).output, name


def test_balance_ranks_the_top_labels_by_their_thresholds(ckn):
    write_problem("own", *planted(60, 0))
    ckn("train", "own.npz", "own.csv", "--blank", "absent", "-o", "model.npz")
    model = replace(load_model(Path("model.npz")), thresholds=np.array([0.9, 0.05, 0.5, 0.5], np.float32))
    save_model(model, Path("uneven.npz"))
    ckn("annotate", "uneven.npz", "own.npz", "--top", 1, "--balance", "-o", "p.npz")
    made = np.load("p.npz")
    chosen = made["decisions"].argmax(axis=1)
    assert (chosen == (made["scores"] / model.thresholds**1.5).argmax(axis=1)).all()
    assert (chosen != made["scores"].argmax(axis=1)).any()
    assert "needs --top" in ckn("annotate", "model.npz", "own.npz", "--balance", fails=True).output
