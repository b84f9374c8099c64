"""The photos that a command is given: folders, label tables and single files."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ckn_cli.errors import CknError, name_some
from ckn_cli.labels import is_table, read_labels
from ckn_cli.labels.objects import voc_files
from ckn_cli.labels.reading import read_source
from ckn_cli.labels.request import NoLabels, Request
from ckn_cli.photos.finding import photos_in

log = logging.getLogger(__name__)


def list_photos(sources: Sequence[Path], root: Path | None = None) -> tuple[list[str], list[Path]]:
    """The id and the path of each photo. `root` is the folder of the photos that tables name.

    If two sources give one id to different photos, every id becomes the photo's path.
    """
    photos: dict[str, tuple[str, Path]] = {}
    twice = []
    for source in sources:
        corrects_folder = source.is_file() and is_table(source) and sources[0].is_dir()  # and so repeats its photos
        for photo, path in zip(*_photos_of(source, root), strict=True):
            place = os.path.abspath(path)
            if place in photos and (len(sources) > 1 or photos[place][0] == photo):
                twice += [] if corrects_folder else [photo]
            elif place in photos:
                raise CknError(f"{source}: {photos[place][0]} and {photo} are one photo. Write it in one way")
            else:
                photos[place] = photo, path
    if twice:
        log.warning("Given more than once, and used once: %s", name_some(twice))
    ids, paths = [photo for photo, _ in photos.values()], [path for _, path in photos.values()]
    shared = [photo for photo, count in Counter(ids).items() if count > 1]
    if shared:
        log.warning("Different photos would share an id (%s), so ids are whole paths", name_some(shared, 3))
        ids = [path.as_posix() for path in paths]
    return ids, paths


def _photos_of(source: Path, root: Path | None) -> tuple[list[str], list[Path]]:
    if source.is_dir():
        ids = photos_in(source)
        if ids:
            return ids, [source / photo for photo in ids]
        if not voc_files(source):
            raise CknError(f"the folder {source} holds no photos")
    elif source.suffix.lower() == ".npz":
        raise CknError(f"{source} is an .npz file, but photos are needed here. Are the arguments in the right order?")
    elif not is_table(source):
        return [source.as_posix()], [source]
    table = read_labels(source, root, labelled=False)
    return table.ids, table.photo_paths()


def common_folder(ids: Sequence[str], paths: Sequence[Path]) -> Path | None:
    """The folder that all these ids count from, if there is one."""
    folders = {os.path.abspath(path).removesuffix(photo) for photo, path in zip(ids, paths, strict=True)}
    return Path(folder).resolve() if len(folders) == 1 and (folder := folders.pop()).endswith("/") else None


def reviewed_keywords(sources: Sequence[Path], root: Path | None) -> dict[str, tuple[str, ...]]:
    """By each photo's real path, the keywords that someone has confirmed. The last table has the say.

    A row is confirmed if it is marked as reviewed, or if it gives labels to a photo of the folder that comes first.
    """
    keywords: dict[str, tuple[str, ...]] = {}
    folder = sources[0].resolve()
    for source in sources:
        if source.is_file() and is_table(source):
            with suppress(NoLabels):
                table = read_source(Request(source, root)).table
                for row, (path, labels) in enumerate(zip(table.photo_paths(), table.keywords, strict=True)):
                    if row in table.reviewed or (labels and path.parent.resolve().is_relative_to(folder)):
                        keywords[os.path.realpath(path)] = labels
    return keywords


def without_keywords(
    sources: Sequence[Path], root: Path | None, ids: Sequence[str], paths: Sequence[Path]
) -> tuple[list[str], list[Path]]:
    """The photos that have no keywords of the user's: not in their metadata, nor in the source that names them."""
    from ckn_cli.labels.xmp import read_keywords

    labelled: set[str] = set()
    for source in filter(is_table, sources):
        with suppress(NoLabels):
            table = read_source(Request(source, root, origin="keywords" if source.is_dir() else None)).table
            pairs = enumerate(zip(table.photo_paths(), table.keywords, strict=True))
            labelled |= {os.path.abspath(path) for row, (path, labels) in pairs if labels or row in table.reviewed}
    bare = [row for row, path in enumerate(paths) if os.path.abspath(path) not in labelled and not read_keywords(path)]
    return [ids[row] for row in bare], [paths[row] for row in bare]
