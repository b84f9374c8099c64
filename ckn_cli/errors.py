"""The one exception that the commands turn into a message."""

from collections.abc import Sequence


class CknError(ValueError):
    """A fault that the user can mend. Its text names the cause, and the remedy where there is one."""


def name_some(names: Sequence[object], most: int = 5) -> str:
    """List the first few names, and count the rest."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
