"""`ckn run`: from an experiment file to its table."""

import logging
import os
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ckn_cli.commands.label_options import blank_option
from ckn_cli.commands.listing import echo_text
from ckn_cli.commands.options import EXISTING, EXISTING_FOLDER, SIZE, Parsed, budgeted, output_option
from ckn_cli.errors import CknError
from ckn_cli.features.options import Shard
from ckn_cli.files.outputs import check_folder
from ckn_cli.labels.blanks import Blank
from ckn_cli.resources import budget

if TYPE_CHECKING:
    from ckn_cli.experiments.plan import Family, Plan
    from ckn_cli.experiments.runner import Failures

log = logging.getLogger(__name__)

POSITIVE = click.IntRange(min=1)
Pairs = tuple[tuple[str, str], ...]


def _pair(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not (key and value):
        raise CknError(f"{text!r} needs a name, an equals sign and a value")
    return key, value


def pairs_option(flag: str, name: str, form: str, text: str) -> Any:
    return click.option(flag, name, type=Parsed(form, _pair), metavar=form, multiple=True, help=text)


@click.command()
@click.argument("experiment")
@output_option("The folder for the results.")
@click.option("--data", type=EXISTING_FOLDER, help="The folder that holds the experiment's label tables.")
@pairs_option("--split", "files", "NAME=FILE", "Another table for a split, such as test=val.csv.")
@blank_option
@click.option("--boxes", type=EXISTING, help="The test photos' objects, for map_box: a VOC XML folder or COCO JSON.")
@click.option("--data-name", help="What the results call the data.")
@pairs_option("--set", "changes", "KEY=VALUES", "Replace a setting in all cells, such as seed=0,1,2.")
@pairs_option("--only", "only", "KEY=VALUES", "Keep the cells that have one of these values, such as grid=2x2,4x5.")
@click.option("--cache", type=click.Path(file_okay=False, path_type=Path), help="[default: OUTPUT/cache]")
@click.option("--features-files", metavar="PATTERN", help="Features that you have: {features}-{grid}-{split}.npz.")
@click.option("--device", default="cpu", show_default=True, help="Deep features: where to run, such as cuda.")
@click.option("--keep-models", is_flag=True, help="Keep each cell's model in the cache.")
@click.option("--dry-run", is_flag=True, help="List what is left to do.")
@click.option("--shard", type=Parsed("I/N", Shard.parse), help="Do the Ith of N shares, and write no table.")
@click.option("--extract-only", is_flag=True, help="Stop after the features. --shard then divides the photos.")
@click.option("--merge", is_flag=True, help="Compute nothing, and write the table from the cache.")
@click.option("--slurm", is_flag=True, help="Submit the work as job arrays, and wait for them.")
@click.option("--slurm-partition", metavar="NAME", help="[default: the cluster's]")
@click.option("--slurm-minutes", type=POSITIVE, default=240, show_default=True, help="Each job's time limit.")
@click.option("--slurm-memory", type=SIZE, help="Each job's memory.  [default: 16G]")
@click.option("--slurm-cores", type=POSITIVE, default=4, show_default=True, help="Each job's cores.")
@click.option("--slurm-shards", type=POSITIVE, default=4, show_default=True, help="Jobs for each extraction.")
@pairs_option("--slurm-option", "slurm_options", "KEY=VALUE", "Any other option of sbatch, such as account=lab.")
@budgeted
def command(
    experiment: str,
    output: Path,
    dry_run: bool,
    shard: Shard | None,
    extract_only: bool,
    merge: bool,
    slurm: bool,
    **inputs: Any,
) -> None:
    """Run the cells of an experiment that are not in the cache, and write its table.

    EXPERIMENT is a file, or the name of one that comes with ckn, such as demo or table6.
    """
    from ckn_cli.experiments.definition import find_experiment
    from ckn_cli.experiments.outputs import as_plain_text, check_outputs, write_outputs
    from ckn_cli.experiments.plan import share
    from ckn_cli.experiments.published import Figures
    from ckn_cli.experiments.runner import run_families
    from ckn_cli.experiments.slurm import JobRequest, run_on_slurm
    from ckn_cli.files.locks import taking_turns

    if merge + slurm + bool(shard or extract_only) > 1:
        raise CknError("give only one of --slurm, --merge, and --shard or --extract-only")
    request = {name.removeprefix("slurm_"): inputs.pop(name) for name in list(inputs) if name.startswith("slurm_")}
    source = click.get_current_context().get_parameter_source
    if not slurm and any(source(f"slurm_{name}") != ParameterSource.DEFAULT for name in request):
        raise CknError("the --slurm-* options need --slurm")
    _one_each(request["options"], "--slurm-option")
    file = find_experiment(experiment)
    memory = 0 if merge else JobRequest(**request).budget if slurm else budget().memory
    plan = replace(_plan(file, output, **inputs), memory=memory)
    published, families = Figures.read(plan.experiment.published), plan.families()
    if shard and not extract_only:
        families = share(families, shard)
    if dry_run:
        return _list_work(plan, families)
    if extract_only:
        for extractor, grids in plan.extractions(plan.left(families)).items():
            plan.features.prepare(extractor, grids, shard)
        return
    output.mkdir(parents=True, exist_ok=True)
    check_outputs(output, [file, *(Path(table.name) for table in plan.dataset.sources.values())])
    with nullcontext() if shard or merge else taking_turns(output / "cells"):
        if slurm:
            failures = run_on_slurm(plan, JobRequest(**request), output / "slurm")
        else:
            failures = {} if merge else run_families(plan, families)
    if not shard:
        echo_text(as_plain_text(write_outputs(plan, published, output)).rstrip())
        log.info("Wrote results.csv, table.txt, table.tex and report.html in %s.", output)
    _refuse_unfinished(plan, families, failures)


def _plan(
    file: Path,
    output: Path,
    data: Path | None,
    files: Pairs,
    blank: Blank | None,
    boxes: Path | None,
    data_name: str | None,
    changes: Pairs,
    only: Pairs,
    cache: Path | None,
    features_files: str | None,
    device: str,
    keep_models: bool,
) -> "Plan":
    from ckn_cli.experiments.datasets import open_dataset
    from ckn_cli.experiments.definition import read_experiment
    from ckn_cli.experiments.feature_cache import FeatureCache
    from ckn_cli.experiments.plan import Plan

    for folder in output, cache or output / "cache":
        check_folder(folder)
    if features_files and "{split}" not in features_files:
        raise CknError("--features-files must hold {split}, as in 'features/{features}-{grid}-{split}.npz'")
    experiment, cache = read_experiment(file), (cache or output / "cache").resolve()
    cells = experiment.expanded(_all_values(changes), _all_values(only))
    experiment.data.blank = blank or experiment.data.blank
    experiment.data.boxes = str(boxes.resolve()) if boxes else experiment.data.boxes
    dataset = open_dataset(experiment.data, data, _one_each(files, "--split"), data_name, cache)
    pattern = os.path.abspath(os.path.expanduser(features_files)) if features_files else None
    features = FeatureCache(cache / "features", dataset.sources, pattern, device)
    return Plan(experiment, cells, dataset, features, cache / "fits", keep_models)


def _all_values(pairs: Pairs) -> dict[str, list[object]]:
    """Each key's values. Those of a repeated key add up."""
    from ckn_cli.experiments.definition import parse_values

    values: dict[str, list[object]] = {}
    for key, text in pairs:
        values.setdefault(key, []).extend(parse_values(text))
    return values


def _one_each(pairs: Pairs, flag: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for key, value in pairs:
        if values.setdefault(key, value) != value:
            raise CknError(f"{flag} {key} takes one value, but is given {values[key]} and {value}. Give it once")
    return values


def _list_work(plan: "Plan", families: "list[Family]") -> None:
    left = plan.left(families)
    for extractor, grids in plan.extractions(left).items():
        echo_text(f"extract {extractor.features} for {', '.join(map(str, grids))}")
    for family in left:
        for fit in family:
            echo_text(f"compute {plan.fit_name(fit)}")
    click.echo(f"{sum(not plan.is_done(cell.fit) for cell in plan.cells)} of {len(plan.cells)} cells are left.")


def _refuse_unfinished(plan: "Plan", families: "list[Family]", failures: "Failures") -> None:
    left = {fit for family in plan.left(families) for fit in family}
    lines = [f"  {plan.name(c)}: {failures.get(c.fit, 'not run')}" for c in plan.cells if c.fit in left]
    if lines:
        count = f"{len(lines)} of {len(plan.cells)} cells are not finished. The finished ones are kept."
        raise CknError("\n".join([count, *lines]))
