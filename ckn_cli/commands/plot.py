import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ckn_cli.commands.label_options import blank_option
from ckn_cli.commands.listing import echo_text
from ckn_cli.commands.options import EXISTING, EXISTING_FILE, budgeted, output_option, root_option
from ckn_cli.commands.scoring import concepts_option, read_systems
from ckn_cli.errors import CknError, name_some
from ckn_cli.files.outputs import check_output
from ckn_cli.labels import Blank, read_labels

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ckn_cli.artifacts.feature_sets import FeatureSet
    from ckn_cli.model.model import Model

log = logging.getLogger(__name__)

USUAL_ROWS = 4

model_argument = click.argument("model_file", metavar="MODEL", type=EXISTING_FILE)
figure_option = output_option("The figure to write: .png, .svg or .pdf.")


@click.group()
def command() -> None:
    """Draw a model's context, a label's evidence, learning curves, or each label's accuracy."""


@command.command()
@click.argument("files", metavar="MODEL... | CONTEXT", type=EXISTING_FILE, nargs=-1, required=True)
@figure_option
@click.option("--photo", "photo_file", type=EXISTING_FILE, help="Draw over this photo.  [default: a blank grid]")
@click.option("--label", "labels", multiple=True, help="A label of a classwise model. May be repeated.")
@click.option("--layer", "layers", multiple=True, type=int, help="A layer, from 1 at the input. May be repeated.")
def context(
    files: tuple[Path, ...], output: Path, photo_file: Path | None, labels: tuple[str, ...], layers: tuple[int, ...]
) -> None:
    """Draw the learned context beside the handcrafted one, several models' side by side, or a context file."""
    from ckn_cli.artifacts.container import Artifact
    from ckn_cli.context.neighbourhoods import Neighbourhoods
    from ckn_cli.context.network import Network
    from ckn_cli.model.file import load_model
    from ckn_cli.photos.reading import read_photo
    from ckn_cli.report.captions import context_caption
    from ckn_cli.report.contexts import context_figure, side_by_side_figure
    from ckn_cli.report.figures import PHOTO_SIDE

    _check(output, *files, photo_file)
    photo, model_file = read_photo(photo_file, PHOTO_SIDE).image if photo_file else None, files[0]
    artifacts = [Artifact(file, "model", "context") for file in files]
    if len(files) > 1:
        if contexts := [str(file) for file, own in zip(files, artifacts, strict=True) if own.kind == "context"]:
            raise CknError(f"only models are drawn side by side. Give the context file {contexts[0]} alone")
        models = zip(_short_names(files), map(load_model, files), strict=True)
        networks = [(model.network, _groups_beside_others(model, name, labels)) for name, model in models]
        return _finish(side_by_side_figure(networks, photo, layers), output)
    if (artifact := artifacts[0]).kind == "context":
        if labels or layers:
            raise CknError(f"--label and --layer are for a model, and {model_file} is a context file")
        with artifact.decoding():
            network = Network.start(Neighbourhoods.read(artifact), layers=2)
        return _finish(context_figure(network, {"Learned": 0}, photo), output)
    model = load_model(model_file)
    network, caption = model.network, context_caption(model)
    if model.history and not network.weights.size and (network.mask == 1).all():
        network = Network.start(network.neighbourhoods, layers=2)
        caption += " The figure shows the links that the trial began with."
    _finish(context_figure(network, _groups(model, labels), photo, layers), output, caption)


@command.command()
@model_argument
@click.argument("photo_file", metavar="PHOTO", type=EXISTING_FILE)
@figure_option
@click.option("--label", "labels", multiple=True, help="May be repeated.  [default: the photo's best keywords]")
@click.option("--features", "features_file", type=EXISTING_FILE, help="Take the photo's features from this file.")
@budgeted
def evidence(
    model_file: Path, photo_file: Path, output: Path, labels: tuple[str, ...], features_file: Path | None
) -> None:
    """Draw each cell's share of a label's score on a photo, and the label's box."""
    from ckn_cli.features.extraction import extract, wanted_for
    from ckn_cli.photos.reading import read_photo
    from ckn_cli.report.evidence import evidence_figure
    from ckn_cli.report.figures import PHOTO_SIDE

    model = _start(model_file, output, photo_file, features_file)
    columns, photo = _columns(model, labels), read_photo(photo_file, PHOTO_SIDE).image
    if features_file:
        features = _stored_features(features_file, photo_file)
    elif all(layout.extractor for layout in model.layouts):
        features = extract([photo_file.name], [photo_file], wanted_for(model.layouts, model.name))
    else:
        raise CknError(f"{model_file} was trained on your own features. Give the file with this photo's as --features")
    _finish(evidence_figure(model, features, photo, columns), output)


@command.command()
@model_argument
@figure_option
def curves(model_file: Path, output: Path) -> None:
    """Draw the objective and the held-out mAP at each step of a model's training."""
    from ckn_cli.report.captions import curves_caption
    from ckn_cli.report.curves import curves_figure

    model = _start(model_file, output)
    _finish(curves_figure(model.history), output, curves_caption(model))


@command.command("labels")
@click.argument("files", metavar="PREDICTIONS...", type=EXISTING, nargs=-1, required=True)
@click.argument("truth_file", metavar="TRUTH", type=EXISTING)
@figure_option
@click.option("--boxes", type=EXISTING, metavar="ANNOTATIONS", help="Score boxes: a VOC XML folder or COCO JSON.")
@click.option("--overlap", type=click.Choice([f"0.{n}" for n in range(10)]), help="With --boxes.  [default: 0.5]")
@blank_option
@concepts_option
@root_option
def per_label(
    files: tuple[Path, ...],
    truth_file: Path,
    output: Path,
    boxes: Path | None,
    overlap: str | None,
    blank: Blank | None,
    concepts: Path | None,
    root: Path | None,
) -> None:
    """Draw each label's average precision: that of the first predictions, beside the best of the others."""
    from ckn_cli.labels.objects import read_objects
    from ckn_cli.metrics.annotation import evaluate
    from ckn_cli.metrics.detection import score_boxes
    from ckn_cli.report.label_bars import label_bars_figure

    if overlap and not boxes:
        raise CknError("--overlap is for boxes, so give their annotations with --boxes")
    _check(output, *files, truth_file, boxes, concepts)
    systems, truth, wanted, _ = read_systems(files, read_labels(truth_file, root, blank=blank), concepts, None, False)
    objects, overlap, figures = read_objects(boxes) if boxes else None, overlap or "0.5", {}
    for name, predictions in zip(_short_names(files), systems, strict=True):
        evaluation = evaluate(predictions, truth, concepts=wanted)
        rates = score_boxes(predictions, evaluation.aligned, truth, objects) if objects else evaluation
        figures[name] = {label: own[overlap if objects else "ap"] for label, own in rates.per_label.items()}
    measure = "Average precision" + f" of boxes at an overlap of {overlap}" * bool(objects)
    figure, caption = label_bars_figure(figures, f"{measure}, in percent")
    _finish(figure, output, caption)


def _short_names(files: Sequence[Path]) -> list[str]:
    """The files' stems, if those tell them apart."""
    stems = [file.stem for file in files]
    return stems if len(set(stems)) == len(stems) else list(map(str, files))


def _start(model_file: Path, output: Path, *inputs: Path | None) -> "Model":
    """Check the output, and then load the model."""
    from ckn_cli.model.file import load_model

    _check(output, model_file, *inputs)
    return load_model(model_file)


def _check(output: Path, *inputs: Path | None) -> None:
    from ckn_cli.report.figures import figure_format

    check_output(output, inputs)
    figure_format(output)


def _finish(figure: "Figure", output: Path, caption: str = "") -> None:
    from ckn_cli.report.figures import add_caption, save_figure

    if caption:
        add_caption(figure, caption)
    save_figure(figure, output)
    echo_text(f"Wrote {output}. {caption}".strip())


def _groups(model: "Model", labels: Sequence[str]) -> dict[str, int]:
    """The contexts to draw, by their titles."""
    from ckn_cli.report.contexts import distinctive_groups

    columns = _columns(model, labels)
    if len(model.network.mask) == 1:
        if labels:
            log.warning(
                "All labels of %s share one context. Only --variant classwise learns one per label.", model.name
            )
        return {"Learned": 0}
    if not columns and len(model.labels) > USUAL_ROWS:
        log.info("Drawing the %d labels with the most distinctive contexts. --label chooses others.", USUAL_ROWS)
    return {model.labels[column]: column for column in columns or distinctive_groups(model.network, USUAL_ROWS)}


def _groups_beside_others(model: "Model", name: str, labels: Sequence[str]) -> dict[str, int]:
    """A classwise model shows the labels that were asked for, or else its most distinctive one."""
    from ckn_cli.report.contexts import distinctive_groups

    if len(model.network.mask) == 1:
        return {name: 0}
    return {f"{name}: {model.labels[k]}": k for k in _columns(model, labels) or distinctive_groups(model.network, 1)}


def _columns(model: "Model", labels: Sequence[str]) -> list[int]:
    from ckn_cli.labels import fold, label_positions

    positions = label_positions(model.labels, model.name)
    if unknown := [label for label in labels if fold(label) not in positions]:
        raise CknError(f"{model.name} has no label {name_some(unknown)}. It has {name_some(model.labels, 20)}")
    return [positions[fold(label)] for label in labels]


def _stored_features(features_file: Path, photo_file: Path) -> "FeatureSet":
    """The photo's row of a features file."""

    from ckn_cli.artifacts.feature_sets import FeatureSet
    from ckn_cli.photos.identity import has_identity
    from ckn_cli.photos.path_matching import match_paths

    stored = FeatureSet.load(features_file)
    pairs = match_paths([os.path.abspath(photo_file)], stored.ids).pairs
    if not pairs:
        raise CknError(f"no single photo of {features_file} is {photo_file}. Its ids are {name_some(stored.ids, 3)}")
    if stored.identities is not None and has_identity(photo_file, stored.identities[pairs[0]]) is False:
        raise CknError(f"{stored.ids[pairs[0]]} of {features_file} is another photo than {photo_file}")
    return stored[pairs[0]]
