"""The one kind of error that is shown to users without a traceback."""


class UserError(Exception):
    """One line that names the cause and says what to do about it."""


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
