"""A network's weights file: a user's own or a download, and always the one that the features were made with."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import msgspec

from ckn_cli.artifacts.extractor_spec import Recipe
from ckn_cli.errors import CknError

HubFile = tuple[str, str]  # a repository, and a file in it


def with_weights(recipe: Recipe, hub_file: HubFile | None, own: str | None) -> Recipe:
    """The recipe, naming the exact weights: the user's `own` file, or today's download."""
    if own:
        return msgspec.structs.replace(recipe, weights=str(Path(own).resolve()), sha256=_digest(Path(own)))
    path = _download(recipe, hub_file)
    return msgspec.structs.replace(recipe, revision=path.parent.name, sha256=_digest(path))  # snapshots/REVISION/FILE


def weights_file(recipe: Recipe, hub_file: HubFile | None, moved: Path | None = None) -> Path:
    """The file that a recipe names. `moved` is another place of it."""
    if moved and not recipe.sha256:
        raise CknError(f"this {recipe.features} extractor was made without --weights, so none can be given now")
    path = moved or (Path(recipe.weights) if recipe.weights else _download(recipe, hub_file))
    if recipe.sha256 and _digest(path) != recipe.sha256:
        raise CknError(f"{path} is not the weights file that this extractor was made with: its content differs")
    return path


@contextmanager
def loading(path: Path, name: str) -> Iterator[None]:
    """Report whatever goes wrong in reading weights. Each format's reader has errors of its own."""
    try:
        yield
    except (MemoryError, CknError):
        raise
    except Exception as error:
        raise CknError(f"{path} does not hold weights for {name}: {_cause(error)}") from error


def _download(recipe: Recipe, hub_file: HubFile | None) -> Path:
    """The file, with the model's settings beside it. A recorded revision is fetched once, and then needs no network."""
    remedy = "A local copy can be given with --weights"
    if hub_file is None:
        raise CknError(f"{recipe.features} has no pretrained weights on the model hub. {remedy}")
    import huggingface_hub as hub

    repository, file = hub_file
    kept = recipe.revision and hub.try_to_load_from_cache(repository, file, revision=recipe.revision)
    if isinstance(kept, str):
        return Path(kept)
    try:
        return Path(hub.snapshot_download(repository, revision=recipe.revision, allow_patterns=[file, "*.json"]), file)
    except Exception as error:  # the hub client and its transport have errors of their own
        revision = f" at the revision {recipe.revision}" if recipe.revision else ""
        raise CknError(f"cannot get the weights of {recipe.features}{revision}: {_cause(error)}. {remedy}") from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__


def _digest(path: Path) -> str:
    if not path.is_file():
        raise CknError(f"the weights file {path} is missing. If it has moved, give its new place with --weights")
    status = path.stat()
    return _digest_once(path.resolve(), status.st_size, status.st_ctime_ns)


@cache
def _digest_once(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
