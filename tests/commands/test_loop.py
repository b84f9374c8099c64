"""Once round the loop of a partly keyworded archive."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from ckn_cli.experiments.scenes import write_scenes
from ckn_cli.labels import read_labels

PACKET = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:subject><rdf:Bag>{}</rdf:Bag></dc:subject>'
    "</rdf:Description></rdf:RDF></x:xmpmeta>"
)
TRAIN = "train", "Photos", "--features", "bow", "--steps", 0, "-o"


@pytest.fixture
def archive(ckn):
    """Photos/YEAR/EVENT, with keywords on two photos in five, which are also in keyworded.csv."""
    write_scenes(Path("made"), {"all": 100})
    table, rows = read_labels(Path("made/all.csv")), ["image,labels"]
    for number, (photo, labels) in enumerate(zip(table.ids, table.keywords, strict=True)):
        path = Path(f"Photos/{2019 + number % 4}/event{number % 3}/{number}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path("made", photo), path)
        if number % 5 < 2:
            Path(f"{path}.xmp").write_text(PACKET.format("".join(f"<rdf:li>{label}</rdf:li>" for label in labels)))
            rows.append(f"{path},{';'.join(labels)}")
    Path("keyworded.csv").write_text("\n".join(rows))
    return ckn


def test_an_archive_trains_is_tagged_and_retrains_to_the_same_model(archive):
    first = archive(*TRAIN, "model.npz").output
    assert "4 labels from 40 photos" in first and "(precision)" in first
    tagged = archive("annotate", "model.npz", "Photos", "--only-unlabelled", "--top", 1, "--xmp").stdout
    assert len(tagged.splitlines()) == 60 and len(list(Path("Photos").rglob("*.xmp"))) == 100
    stamp = Path("Photos.bow.npz").stat().st_mtime_ns
    archive(*TRAIN, "again.npz")
    assert (
        Path("Photos.bow.npz").stat().st_mtime_ns == stamp
        and Path("again.npz").read_bytes() == Path("model.npz").read_bytes()
    )
    assert "cloud" in archive("info", "model.npz").stdout.partition("threshold  examples")[2]


def test_a_further_table_corrects_labels_and_adds_photos_and_a_keyword(archive):
    write_scenes(Path("more"), {"new": 3}, seed=1)
    rows = ["Photos/2019/event0/0.jpg,fox", "Photos/2021/event2/2.jpg,fox;bird", "more/new/0000.jpg,fox"]
    Path("reviewed.csv").write_text("\n".join(["image,labels", *rows]))
    assert "5 labels from 42 photos" in archive(*TRAIN[:2], "reviewed.csv", *TRAIN[2:], "model.npz").stdout
    assert (
        json.loads(archive("info", "model.npz", "--json").stdout)["settings"]["quality"]["labels"]["fox"]["examples"]
        == 3
    )


def test_a_table_stands_for_the_folder_and_scores_go_to_csv(archive):
    archive("train", "keyworded.csv", *TRAIN[2:], "model.npz")
    archive("annotate", "model.npz", "Photos/2019", "--scores", "-o", "scores.csv")
    archive("annotate", "model.npz", "Photos/2019", "-o", "p.npz")
    with open("scores.csv") as file:
        header, *rows = csv.reader(file)
    assert header[1:] == np.load("p.npz")["labels"].tolist()
    assert np.array(rows)[:, 1:].astype(float) == pytest.approx(np.load("p.npz")["scores"], abs=1e-4)
    assert json.loads(str(np.load("p.npz")["settings"]))["root"] == "Photos/2019"


@pytest.mark.parametrize("table", ["image,labels,reviewed\n{},Gran,yes\n", "image,labels\n{},Gran\n"])
def test_training_again_keeps_the_extractor_and_a_review_reaches_the_sidecars(archive, table):
    archive(*TRAIN, "model.npz")
    Path("reviewed.csv").write_text(table.format("Photos/2021/event2/2.jpg"))
    archive("train", "Photos", "reviewed.csv", "--steps", 0, "-o", "model.npz")
    assert [path.name for path in Path().glob("Photos.*.npz")] == ["Photos.bow.npz"]
    assert "more than once" not in archive("annotate", "model.npz", "Photos", "reviewed.csv", "--xmp").output
    with_gran = [path for path in Path("Photos").rglob("*.xmp") if "Gran" in path.read_text()]
    assert with_gran == [Path("Photos/2021/event2/2.jpg.xmp")]
    assert "on 41 photos" in archive("audit", "Photos.bow.npz", "Photos", "reviewed.csv").stdout
