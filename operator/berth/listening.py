"""Opens the port that `--listen` names."""

from collections.abc import Awaitable, Callable

from berth.errors import UserError

Start = Callable[[str | None, int], Awaitable[tuple[str, int]]]
"""Starts to listen on a host, or on every address, and returns the first that it has bound."""


async def listen(start: Start, host: str, port: int) -> str:
    """Returns the URL. An empty host is every address, and port 0 is any that is free."""
    try:
        bound_host, bound_port = await start(host or None, port)
    except OSError as error:
        message = f"cannot listen on {host}:{port} ({error.strerror}); pass another --listen"
        raise UserError(message) from error
    shown = f"[{bound_host}]" if ":" in bound_host else bound_host
    return f"http://{shown}:{bound_port}"
