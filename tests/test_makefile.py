"""The Makefile, with this Python in place of an environment of its own."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from pictures import picture, write_pictures

from ckn_cli.commands import stage

TOP = Path(__file__).parent.parent
ODD = "Ann's photos"


def recipes(*arguments):
    """The words of each line that make would run."""
    if not shutil.which("make"):
        pytest.skip("make is not installed")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    command = ["make", "--dry-run", "--always-make", *arguments]
    done = subprocess.run(command, cwd=TOP, env=environment, capture_output=True, text=True, check=True)
    return [shlex.split(line) for line in done.stdout.replace("\\\n", "").splitlines()]


@pytest.mark.parametrize(
    "target", ["scores", "demo", "table6", "table1", "scarce-voc", "ablation-coco", "enrichment", "bench"]
)
def test_every_path_stays_one_word(target):
    names = ("PYTHON", "VENV", "OUT", "DATA", "VOC", "COCO", "IMAGECLEF", "COLLECTIONS", "PEERS")
    odd, plain = (recipes(target, *(f"{name}={text}{name}" for name in names)) for text in (ODD, "plain"))
    assert odd == [[word.replace("plain", ODD) for word in line] for line in plain]


@pytest.mark.parametrize(
    ("run", "wanted"),
    [
        ("", True),
        ("--only features=bow", False),
        ("--set=features=bow,bow-color", False),
        ("--only features=bow,vgg16", True),
        ("--set features=siglip2-base+dinov2-base", False),
        ("--set features=siglip2-base --device=cuda", True),
    ],
)
def test_pytorch_is_installed_only_where_it_is_needed(run, wanted):
    assert any(".[deep]" in line for line in recipes("table6", f"RUN={run}")) == wanted


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Runs a target's stages in this process, and returns the ckn commands that were not up to date."""
    monkeypatch.chdir(tmp_path)

    def make(*arguments):
        commands = []
        for line in recipes(*arguments, f"OUT={ODD} out", "GRID=1x2"):
            if stage.__name__ in line:
                result = CliRunner().invoke(stage.command, line[3:], catch_exceptions=False)
                assert result.exit_code == 0, result.output
                commands += [shlex.split(text)[1:] for text in result.stdout.splitlines() if text.startswith("ckn ")]
        return commands

    return make


def test_moved_and_changed_photos_make_the_stages_stale(make):
    for label, seeds in ("sky", range(6)), ("sea", range(6, 12)):
        Path(ODD, label).mkdir(parents=True)
        for seed in seeds:
            picture(seed).save(Path(ODD, label, f"{seed}.png"))
    shutil.copytree(ODD, "test")
    line = [
        "scores",
        f"TRAIN={ODD}",
        "TEST=test",
        "EXTRACT_OPTIONS=--features bow --jobs 1",
        "TRAIN_OPTIONS=--variant cf",
    ]

    def stages():
        return " ".join(command[0] for command in make(*line))

    assert stages() == "extract train extract annotate evaluate"
    assert stages() == "evaluate"
    picture(99).save("test/sea/6.png")
    assert stages() == "extract annotate evaluate"
    Path(ODD, "sky/0.png").rename(Path(ODD, "sea/0.png"))
    assert stages() == "extract train extract annotate evaluate"


def test_the_test_extraction_works_where_and_as_the_first(make):
    write_pictures(Path(ODD), 3)
    Path("t.csv").write_text("image,labels\n0.png,sky\n1.png,sea\n2.png,sea\n")
    shared = ["--root", ODD, "--jobs=1", "--device", "cpu"]
    line = ["features", "TRAIN=t.csv", "TEST=t.csv", f"EXTRACT_OPTIONS=--features bow {shlex.join(shared)}"]
    assert make(*line)[1][-len(shared) :] == shared
    assert not make(*line)
    picture(9).save(Path(ODD, "1.png"))
    assert len(make(*line)) == 2
