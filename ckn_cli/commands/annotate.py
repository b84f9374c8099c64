import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ckn_cli.commands.options import EXISTING, EXISTING_FILE, budgeted, output_option, root_option, skip_bad_option
from ckn_cli.errors import CknError, count_of
from ckn_cli.files.outputs import check_output

if TYPE_CHECKING:
    from ckn_cli.artifacts.predictions import Predictions

log = logging.getLogger(__name__)


@click.command()
@click.argument("model_file", metavar="MODEL", type=EXISTING_FILE)
@click.argument("sources", nargs=-1, required=True, type=EXISTING, metavar="FEATURES | PHOTOS...")
@output_option("Write .npz, .csv, .json (COCO detections) or .res (an ImageCLEF run) instead of a listing.", False)
@click.option("--top", type=click.IntRange(min=1), metavar="K", help="Declare each photo's K best labels.")
@click.option(
    "--balance", is_flag=True, help="With --top, weigh scores against their thresholds, to favour rare labels."
)
@click.option("--threshold", type=float, help="Declare scores above this.  [default: each label's own threshold]")
@click.option("--boxes", type=click.Choice(["blind", "evidence"]), help="Box the whole photo, or a label's evidence.")
@click.option("--xmp", is_flag=True, help="Also add the keywords to an XMP sidecar beside each photo.")
@click.option(
    "--scores", "as_scores", is_flag=True, help="In a .csv, give every label's score in place of the keywords."
)
@click.option("--only-unlabelled", is_flag=True, help="Take only the photos that have no keywords of yours.")
@click.option("--concept-lists", type=EXISTING_FILE, help="Lines of an id and its concepts, for an ImageCLEF 2014 run.")
@click.option("--concepts", type=EXISTING_FILE, help="The concept list that orders an ImageCLEF run.")
@click.option("--coco", type=EXISTING_FILE, help="The COCO annotations whose ids the detections should take.")
@click.option("--device", default="cpu", show_default=True, help="Where deep features are computed, such as cuda.")
@click.option("--weights", type=EXISTING_FILE, help="The new place of the extractor's weights file, if it has moved.")
@root_option
@skip_bad_option
@budgeted
def command(
    model_file: Path,
    sources: tuple[Path, ...],
    output: Path | None,
    top: int | None,
    balance: bool,
    threshold: float | None,
    boxes: str | None,
    xmp: bool,
    as_scores: bool,
    only_unlabelled: bool,
    concept_lists: Path | None,
    concepts: Path | None,
    coco: Path | None,
    device: str,
    weights: Path | None,
    root: Path | None,
    skip_bad: bool,
) -> None:
    """Put keywords on photos: a features file, or folders, tables and single photos."""
    from ckn_cli.artifacts.container import is_artifact
    from ckn_cli.artifacts.exports import check_format, declared_labels, write_predictions, write_scores
    from ckn_cli.artifacts.feature_sets import FeatureSet
    from ckn_cli.model.decisions import annotate, check_rule
    from ckn_cli.model.file import load_model
    from ckn_cli.model.quality import unchecked_note

    if concepts and concept_lists:
        raise CknError("give either --concepts or --concept-lists")
    if as_scores and not (output and output.suffix.lower() == ".csv"):
        raise CknError("--scores is for a table, so give -o FILE.csv. An .npz file always has the scores")
    if output:
        check_format(output, boxes=boxes is not None)
        if boxes and output.suffix.lower() in (".csv", ".res"):
            log.warning("%s has no room for boxes. Write .npz or .json to keep them.", output)
        check_output(output, [model_file, *sources, concepts, concept_lists, coco])
    from_features = any(map(is_artifact, sources))
    if from_features and len(sources) > 1:
        raise CknError("give one features file, or photos, but not both or several features files")
    if from_features and (xmp or only_unlabelled):
        raise CknError(
            "--xmp and --only-unlabelled need the photos themselves, so give the photos instead of their features"
        )
    model = load_model(model_file)
    check_rule(model, top, threshold, balance)

    if from_features:
        features = FeatureSet.load(sources[0])
    else:
        from ckn_cli.features.extraction import extract, wanted_for
        from ckn_cli.labels.photo_lists import common_folder, list_photos, reviewed_keywords, without_keywords

        wanted = wanted_for(model.layouts, model.name)
        ids, paths = list_photos(sources, root)
        if only_unlabelled:
            ids, paths = without_keywords(sources, root, ids, paths)
            if not ids:
                return click.echo("Every photo has keywords already, so nothing was done.")
        reviewed = reviewed_keywords(sources, root) if xmp else {}
        features = extract(ids, paths, wanted, skip_bad=skip_bad, device=device, weights=weights)
    predictions = annotate(model, features, top, threshold, boxes, balance)
    if model.unchecked:
        log.warning("%s", unchecked_note(model.unchecked))

    if output:
        if not from_features and (folder := common_folder(ids, paths)):  # for `ckn report`
            predictions.settings["root"] = os.path.relpath(folder, output.resolve().parent)
        if as_scores:
            write_scores(predictions, output)
        else:
            write_predictions(predictions, output, concepts=concepts, concept_lists=concept_lists, coco=coco)
        keywords = count_of(int(predictions.decisions.sum()), "keyword")
        before = ", before the concept lists were applied" * bool(concept_lists)
        click.echo(f"{output}: {keywords} on {count_of(len(predictions.ids), 'photo')}{before}.")
    else:
        _list(predictions)
    if xmp:
        from ckn_cli.labels.xmp import write_sidecars

        path_of = dict(zip(ids, paths, strict=True))
        paths = [path_of[name] for name in predictions.ids]
        guesses = zip(paths, declared_labels(predictions), strict=True)
        write_sidecars(paths, [list(reviewed.get(os.path.realpath(path), guess)) for path, guess in guesses])
        if reviewed:
            log.info("In the sidecars, reviewed photos have the keywords that you gave them.")


def _list(predictions: "Predictions") -> None:
    for row, name in enumerate(predictions.ids):
        scores, words = predictions.scores[row], []
        for column in sorted(predictions.decisions[row].nonzero()[0], key=lambda column: -scores[column]):
            box = "" if predictions.boxes is None else f" {predictions.boxes[row, column].round().astype(int).tolist()}"
            words.append(f"{predictions.labels[column]} ({scores[column]:.2f}){box}")
        click.echo(f"{click.format_filename(name)}: {', '.join(words) or '(no keyword)'}")
