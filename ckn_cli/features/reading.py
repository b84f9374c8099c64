"""Reading many photos on all cores, and reporting the bad ones together."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from ckn_cli.data.photos import BadPhoto, Photo, read_photo
from ckn_cli.errors import CknError
from ckn_cli.resources import thread_map

Result = TypeVar("Result")


def map_photos(function: Callable[[int, Photo], Result], paths: Sequence[Path], side: int) -> list[Result | BadPhoto]:
    """`function(position, photo)` for each photo, or what is wrong with it."""

    def attempt(position: int) -> Result | BadPhoto:
        try:
            photo = read_photo(paths[position], side)
        except BadPhoto as fault:
            return BadPhoto(str(fault))  # without the traceback, which holds the pixels
        return function(position, photo)

    results = thread_map(attempt, range(len(paths)))
    # A photo that is too large for one thread's share of the memory may fit in the whole.
    return [attempt(position) if isinstance(result, BadPhoto) else result for position, result in enumerate(results)]


def list_faults(faults: Sequence[BadPhoto], n_photos: int) -> str:
    return f"{len(faults):,} of {n_photos:,} photos cannot be read:" + "".join(f"\n  {fault}" for fault in faults)


def refusal(faults: Sequence[BadPhoto], n_photos: int) -> CknError:
    remedy = "\nMend or remove them, or go on without them with --skip-bad" if len(faults) < n_photos else ""
    return CknError(list_faults(faults, n_photos) + remedy)
