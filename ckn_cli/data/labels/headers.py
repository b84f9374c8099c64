"""The names that people give to a table's columns, and finding the header among its first rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ckn_cli.data.labels.table import fold
from ckn_cli.data.path_matching import photo_suffix

# In order of preference, without case, spaces or punctuation.
IMAGE_NAMES = (
    "image", "imagepath", "imgpath", "photopath", "filepath", "path", "sourcefile", "imagefile", "imagefilename",
    "filename", "file", "fname", "imagename", "imgname", "photoname", "photo", "picture", "img", "images", "photos",
    "pictures", "files", "filenames", "paths", "bild", "datei", "dateiname", "foto", "fichier", "imagen", "archivo",
    "imageid", "imgid", "photoid", "id", "name",
)  # fmt: skip
LABEL_NAMES = (
    "labels", "label", "keywords", "keyword", "tags", "tag", "concepts", "concept", "labelnames", "labelname",
    "classes", "class", "classnames", "classname", "categories", "category", "annotations", "annotation", "subjects",
    "subject", "words", "terms", "objects", "targets", "target", "schlagwörter", "stichwörter", "motsclés", "etiquetas",
)  # fmt: skip


class Header(NamedTuple):
    certainty: int
    start: int  # the position of the first row of data
    names: list[str]  # empty if the table has no header


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", fold(name))


def best_columns(keys: Sequence[str], names: Sequence[str]) -> list[int]:
    """The columns that bear the most preferred of `names`."""
    best = next((name for name in names if name in keys), None)
    return [column for column, key in enumerate(keys) if key == best]


def label_columns(names: Sequence[str]) -> list[int]:
    """The labels column, or a numbered run such as `tag 1`, `tag 2`."""
    keys = [column_key(name) for name in names]
    return best_columns(keys, LABEL_NAMES) or best_columns([key.rstrip("0123456789") for key in keys], LABEL_NAMES)


def find_header(rows: Sequence[list[str]]) -> Header | None:
    """The likeliest header of a table that begins with `rows`, none of them empty. What is above it is a title."""
    candidates = []
    for position, row in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in row)
        if any(photo_suffix(cell.strip()) for cell in row):
            above = rows[position - 1] if position else []
            if filled > 1 and sum(bool(cell.strip()) for cell in above) > 1 or label_columns(above) and len(above) > 1:
                candidates.append(Header(3, position, above))  # the photos' column is known by its content
            elif photo_suffix(row[0].strip()) and filled > 1:
                candidates.append(Header(2, position, []))
            elif not position and photo_suffix(row[0].strip()):
                candidates.append(Header(0, position, []))
            break
        if best_columns([column_key(cell) for cell in row], IMAGE_NAMES):
            candidates.append(Header(5 if label_columns(row) else 4 if filled > 1 else 1, position + 1, row))
    return max(candidates, key=lambda header: header.certainty, default=None)
