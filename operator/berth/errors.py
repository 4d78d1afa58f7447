"""The one kind of error that is shown to users without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """One line that names the cause and says what to do about it."""


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """For the end of a message. Empty if nothing is close."""
    return "".join(f"; did you mean {each}?" for each in difflib.get_close_matches(word, known, 1))
