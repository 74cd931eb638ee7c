"""The exception for invalid input, and helpers that word its messages."""

import difflib
import logging
import sys
from collections.abc import Callable, Collection, Iterable

_MAX_LISTED_CHOICES = 30


class InputError(ValueError):
    """An error that the user can correct. The message names the file, location and cause."""


def format_suggestion(name: str, choices: Collection[str]) -> str:
    """Return a sentence with the closest matches for `name`, or else a short list of `choices`."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(name.lower(), choices_by_lowercase, n=3)
    if matches:
        quoted_matches = [repr(choices_by_lowercase[match]) for match in matches]
        return f"Did you mean {' or '.join(quoted_matches)}?"
    if 0 < len(choices) <= _MAX_LISTED_CHOICES:
        return f"Choose from: {', '.join(choices)}."
    return "Nothing has a similar name."


def require_known(
    names: Iterable[str], choices: Collection[str], noun: str, error_context: str
) -> None:
    """Raise `InputError` for the first of `names` that is not in `choices`.

    The message reads "`error_context`: unknown `noun` 'name'", followed by a suggestion.
    """
    for name in names:
        if name not in choices:
            suggestion = format_suggestion(str(name), choices)
            raise InputError(f"{error_context}: unknown {noun} {name!r}. {suggestion}")


def run_command(command: Callable[[], object]) -> None:
    """Run `command` with logging to stderr. Invalid input exits 2 without a traceback."""
    logger = logging.getLogger("zsd")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    try:
        command()
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
