"""Cache keys."""

import hashlib
import json
from pathlib import Path

from ckn_cli import __version__


def key_of(*parts: object) -> str:
    """A name for work that these JSON values and the package's version decide."""
    return hashlib.sha256(json.dumps([__version__, parts], sort_keys=True).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
