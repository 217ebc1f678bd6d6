"""The errors that sparsinv raises on purpose. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class SparsinvError(Exception):
    """Anything that the command line reports without a traceback."""


class InputError(SparsinvError, ValueError):
    """The spec, the data or the call is wrong."""


class FitError(SparsinvError):
    """The input was understood, but no usable model came of it."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known word, or else lists them."""
    by_folded = {name.casefold(): name for name in known if name}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listing(by_folded.values(), 16)}."


def optional(module: str, extra: str, purpose: str) -> Any:
    """A library that only an extra installs."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{purpose} needs {module}. Install it with: pip install 'sparsinv[{extra}]'"
        ) from None
