import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from pictures import assert_same_arrays, picture, write_pictures
from PIL import Image

from ckn_cli.cli import main
from ckn_cli.features import bow, specs
from ckn_cli.features.extraction import extract
from ckn_cli.features.specs import read_wanted
from ckn_cli.grid import Grid
from ckn_cli.resources import limited

N_PHOTOS = 5


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    write_pictures(folder / "photos", N_PHOTOS)
    arguments = ["extract", str(folder / "photos"), "--grid", "2x3", "--jobs", "2", "-o", str(folder / "all.npz")]
    assert CliRunner().invoke(main, arguments, catch_exceptions=False).exit_code == 0
    return folder


@pytest.fixture(autouse=True)
def scratch(made, tmp_path, monkeypatch):
    """The folder `photos` and its features `all.npz`, in the working folder."""
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def described(monkeypatch):
    """The width of each photo that is described from now on."""
    widths, prepare = [], bow.BagOfWords.prepare
    monkeypatch.setattr(
        bow.BagOfWords, "prepare", lambda self, image: widths.append(image.width) or prepare(self, image)
    )
    return widths


def spec():
    return read_wanted(Path("all.npz"))[0][0]


def test_the_default_is_bow_color():
    made = np.load("all.npz")
    assert made["ids"].tolist() == [f"{number}.png" for number in range(N_PHOTOS)]
    assert made["sizes"].tolist() == [[60 + number, 40] for number in range(N_PHOTOS)]
    assert (made["features"].shape, made["features"].dtype) == ((N_PHOTOS, 6, 900), np.uint16)
    for part in np.split(made["features"], spec().recipe.parts[:1], axis=2):
        assert (part.sum(axis=2) == [25 * 21, 25 * 20, 25 * 21] * 2).all()
    np.testing.assert_allclose((made["photo_features"].astype(float) ** 2).mean(axis=1), 1, atol=1e-2)
    assert sorted(path.name for path in Path().iterdir()) == ["all.npz", "photos"]


def test_bow_puts_what_it_sees_in_the_right_cell(ckn):
    pixels = np.zeros((400, 500), np.uint8)
    pixels[130:170, 330:370] = np.random.default_rng(0).integers(0, 256, (40, 40))
    Image.fromarray(pixels).save("spot.png")
    ckn("extract", "spot.png", "--features", "bow", "-o", "spot.npz")
    made = np.load("spot.npz")
    assert (made["features"].shape, made["features"].dtype) == ((1, 20, 500), np.uint8)
    assert np.flatnonzero(np.count_nonzero(made["features"][0], axis=1) > 1).tolist() == [1 * 5 + 3]
    assert "photo_features" not in made


def test_the_seed_decides_and_not_the_jobs(ckn):
    ckn("extract", "photos", "--grid", "2x3", "--jobs", 1, "-o", "one.npz")
    assert_same_arrays("one.npz", "all.npz")
    ckn("extract", "photos", "--seed", 1, "--no-photo-features", "-o", "other.npz")
    assert "photo_features" not in np.load("other.npz")
    assert not np.allclose(*(np.load(name)["extractor_spots_words"] for name in ("other.npz", "all.npz")))


def test_like_reuses_the_codebook_and_the_grid(ckn):
    Path("table.csv").write_text("image,labels\n3.png,a\n1.png,b\n")
    ckn("extract", "table.csv", "--root", "photos", "--like", "all.npz", "--features", "bow-color", "-o", "some.npz")
    for key in ("features", "photo_features", "ids"):
        np.testing.assert_array_equal(np.load("some.npz")[key], np.load("all.npz")[key][[3, 1]])


def test_one_pass_gives_several_grids_and_leaves_no_file(described):
    paths, before = sorted(Path("photos").iterdir()), set(Path().rglob("*"))
    features = extract(list("abcde"), paths, [(spec(), Grid(2, 3)), (spec(), Grid(1, 1))])
    fine, whole = (source.parts["features"] for source in features.sources)
    assert len(described) == N_PHOTOS
    np.testing.assert_array_equal(np.concatenate(list(fine.blocks(2))), np.load("all.npz")["features"])
    np.testing.assert_array_equal(whole.read()[:, 0], fine.read().sum(axis=1))
    assert set(Path().rglob("*")) == before


def test_any_shape_of_photo_fills_every_cell(ckn):
    for name, size in {"dot": (1, 1), "panorama": (9000, 30), "tower": (2, 3000)}.items():
        picture(0, *size).save(f"{name}.png")
    ckn("extract", "dot.png", "panorama.png", "tower.png", "--like", "all.npz", "--grid", "8x10", "-o", "odd.npz")
    made = np.load("odd.npz")
    assert made["features"].any(axis=2).all() and np.isfinite(made["photo_features"]).all()
    assert made["sizes"].tolist() == [[1, 1], [9000, 30], [2, 3000]]


def test_a_photo_may_use_the_memory_of_all_threads():
    Image.new("L", (3000, 3000)).save("large.png")
    with limited(jobs=2, memory=200 << 20):
        paths = [Path("large.png"), Path("photos/0.png")]
        features = extract(["a", "b"], paths, [(spec(), Grid(1, 1))])
    assert features.ids == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--like all.npz --features bow -o x.npz", "--features conflicts with --like"),
        ("--like all.npz --no-photo-features -o x.npz", "--photo-features conflicts with --like"),
        ("--like all.npz --cells cropped -o x.npz", "has no such setting"),
        ("--like all.npz --weights all.npz -o x.npz", "made without --weights"),
        ("--like all.npz --device cuda -o x.npz", "--device is for deep features"),
        ("--like all.npz --grid 51x1 -o x.npz", "would have empty cells"),
        ("--like own.npz -o x.npz", "names no extractor"),
        ("--like all.npz -o all.npz", "also an input"),
        ("-o photos/1.png", "also an input"),
        ("-o nowhere/x.npz", "does not exist"),
        ("--features sift -o x.npz", "not an extractor"),
        ("--input-size 224 -o x.npz", "--input-size is for deep features"),
        ("--features bow --photo-features -o x.npz", "no description of the whole photo"),
        ("--shard 3/2 -o x.npz", "not a shard"),
        ("--shard 1/9 -o x.npz", "5 photos cannot fill 9 shards"),
    ],
)
def test_refusals_come_before_the_work(ckn, described, options, message):
    np.savez("own.npz", features=np.ones((1, 1, 2)), ids=["a"], grid=[1, 1])
    assert message in ckn("extract", "photos", *options.split(), fails=True).output
    assert not described and not list(Path().glob("x.npz*"))


def test_an_incomplete_extractor_is_refused(ckn):
    np.savez("cut.npz", **{key: array for key, array in np.load("all.npz").items() if key != "extractor_spots_words"})
    assert "lacks 'spots_words'" in ckn("extract", "photos", "--like", "cut.npz", "-o", "x.npz", fails=True).output


def spoil():
    Path("photos/1.png").write_bytes(Path("photos/1.png").read_bytes()[:200])
    Path("photos/2.png").write_text("not a photo")
    Path("photos/4.png").unlink()
    Path("table.csv").write_text("image,labels\n" + "".join(f"photos/{number}.png,a\n" for number in range(N_PHOTOS)))


@pytest.mark.parametrize("options", [[], ["--like", "all.npz"]])
def test_all_bad_photos_are_named_at_once(ckn, options):
    spoil()
    output = ckn("extract", "table.csv", *options, "-o", "x.npz", fails=True).output
    for text in ("3 of 5", "1.png: damaged", "2.png: not a photo", "4.png: no such file", "--skip-bad"):
        assert text in output
    assert not Path("x.npz").exists()


def test_skip_bad_lists_what_it_leaves_out(ckn):
    spoil()
    output = ckn("-q", "extract", "table.csv", "--like", "all.npz", "--skip-bad", "-o", "x.npz").output
    assert all(f"{number}.png" in output and f"{number}.png" in str(np.load("x.npz")["settings"]) for number in "124")
    assert np.load("x.npz")["ids"].tolist() == ["photos/0.png", "photos/3.png"]
    np.testing.assert_array_equal(np.load("x.npz")["features"], np.load("all.npz")["features"][[0, 3]])
    assert "1 of 1" in ckn("extract", "photos/2.png", "--skip-bad", "-o", "none.npz", fails=True).output


def test_resuming_redoes_only_the_photos_that_changed(ckn, described):
    picture(99, 60).save("photos/0.png")
    Path("photos/2.png").write_text("not a photo")
    assert "x.npz.partial" in ckn("extract", "photos", "--like", "all.npz", "-o", "x.npz", fails=True).output
    picture(0, 60).save("photos/0.png")
    picture(2, 62).save("photos/2.png")
    described.clear()
    ckn("extract", "photos", "--like", "all.npz", "-o", "x.npz")
    assert sorted(described) == [60, 62]
    assert_same_arrays("x.npz", "all.npz")
    assert not Path("x.npz.partial").exists()


@pytest.mark.parametrize("options", [["--like", "all.npz", "--grid", "3x2"], ["--features", "bow", "--grid", "2x3"]])
def test_work_with_other_settings_is_not_reused(ckn, described, options):
    spoil()
    ckn("extract", "photos", "--like", "all.npz", "-o", "x.npz", fails=True)
    described.clear()
    ckn("extract", "photos", *options, "--skip-bad", "-o", "x.npz")
    assert sorted(described) == [60, 63]


def test_a_killed_run_keeps_its_codebook_and_its_photos(ckn, described, monkeypatch):
    script = """if True:
        import os, sys
        from ckn_cli.cli import main
        from ckn_cli.features import bow
        bow.BATCH_PER_JOB, prepare = 2, bow.BagOfWords.prepare
        die = lambda: os.kill(os.getpid(), 9)
        bow.BagOfWords.prepare = lambda self, image: die() if image.width == 63 else prepare(self, image)
        main(sys.argv[1:])
    """
    arguments = ["extract", "photos", "--grid", "2x3", "--jobs", "1", "-o", "x.npz"]
    assert subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True).returncode == -9
    monkeypatch.delattr(specs, "_learn_codebook")
    ckn(*arguments)
    assert described == [62, 63, 64]
    assert_same_arrays("x.npz", "all.npz")


def test_a_foreign_partial_file_is_named_and_kept(ckn):
    Path("x.npz.partial").write_text("somebody's notes")
    assert "cannot resume from x.npz.partial" in ckn("extract", "photos", "-o", "x.npz", fails=True).output
    assert Path("x.npz.partial").read_text() == "somebody's notes"


def test_describing_photos_imports_nothing_heavy():
    script = """if True:
        import sys
        from ckn_cli.cli import main
        main("extract photos --like all.npz -o x.npz".split(), standalone_mode=False)
        assert not {"torch", "sklearn", "scipy", "numba"} & set(sys.modules)
        sys.modules["timm"] = None
        main("extract photos --features vgg16 -o x.npz".split())
    """
    (last,) = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr.splitlines()[1:]
    assert last.startswith("Error: vgg16") and "need the extra `deep`" in last and "pip install" in last


def test_shards_merge_into_the_unsharded_file(ckn):
    ckn("extract", "photos", "--grid", "2x3", "--shard", "1/3", "-o", "1.npz")
    for number in (2, 3):
        ckn("extract", "photos", "--like", "all.npz", "--shard", f"{number}/3", "-o", f"{number}.npz")
    ckn("merge", "3.npz", "1.npz", "2.npz", "-o", "merged.npz")
    assert_same_arrays("merged.npz", "all.npz")

    ckn("extract", "photos/0.png", "photos/1.png", "photos/2.png", "--like", "1.npz", "--shard", "3/3", "-o", "z.npz")
    for files, message in {
        "1.npz 3.npz": "these shards are missing: 2/3",
        "1.npz 2.npz 3.npz 2.npz": "both shard 2",
        "1.npz 2.npz z.npz": "z.npz is not a shard of the same extraction",
        "all.npz all.npz": "occur more than once",
    }.items():
        assert message in ckn("merge", *files.split(), "-o", "x.npz", fails=True).output


def test_other_files_merge_if_they_are_alike(ckn):
    cells = np.arange(14).reshape(7, 1, 2)
    np.savez("a.npz", features=cells[:3], ids=list("abc"), grid=[1, 1])
    np.savez("b.npz", features=cells[3:] + 0.5, ids=list("defg"), grid=[1, 1])
    np.savez("c.npz", features=cells.reshape(7, 2, 1), ids=list("hijklmn"), grid=[1, 2])
    ckn("merge", "a.npz", "b.npz", "-o", "x.npz")
    np.testing.assert_array_equal(np.load("x.npz")["features"], [*cells[:3], *cells[3:] + 0.5])
    assert "the grid 1x2" in ckn("merge", "a.npz", "c.npz", "-o", "x.npz", fails=True).output
    assert "different extractors" in ckn("merge", "a.npz", "all.npz", "-o", "x.npz", fails=True).output
