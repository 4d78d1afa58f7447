"""One manifest, and where it came from."""

from typing import Any, NamedTuple, Protocol

from berth.errors import UserError, one_line
from berth.text import MAX_NAME_CHARACTERS, abridged

Json = dict[str, Any]

TEMPLATE_ADVICE = "this is an unrendered template; give the output of helm template or the like"
_VARIABLE_ADVICE = "this is an unrendered template; give the output of envsubst or the like"


class FieldError(Exception):
    """A mistake in one field. The caller that knows the document adds which one it is."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(abridged(f"{field}: {cause}" if field else cause))


class Remarks(Protocol):
    """Takes what is said beside an answer. A warning makes the answer doubtful; a note does not."""

    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...


class Document(NamedTuple):
    """A parsed manifest, and its place in the input, for messages."""

    body: Json
    place: str

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def api_group(self) -> str:
        return str(self.body["apiVersion"]).rpartition("/")[0]

    @property
    def is_stored(self) -> bool:
        """Whether it has been through an API server, and so has its defaults."""
        if not self.meta("uid"):
            return False
        return bool(self.meta("creationTimestamp") or self.meta("resourceVersion"))

    def meta(self, field: str) -> str:
        """Returns a field of the metadata if it is there and is text, and else nothing."""
        metadata = self.body.get("metadata")
        value = metadata.get(field) if isinstance(metadata, dict) else None
        return value if isinstance(value, str) else ""

    def __str__(self) -> str:
        return self._named(self.meta("name"))

    def error(self, problem: Exception | str) -> UserError:
        return UserError(f"{self}: {problem}")

    def left_out(self, cause: str) -> str:
        """Returns the note on a stored object that cannot be read."""
        name = "/".join(filter(None, [self.meta("namespace"), self.meta("name")]))
        return f"{self._named(name)} is left out: {cause}"

    def _named(self, name: str) -> str:
        what = f"{self.kind} {name}" if name else self.kind
        return f"{self.place} ({abridged(what, MAX_NAME_CHARACTERS)})"


def cause_of(error: Exception) -> str:
    """Says why one object failed. A lack of memory is no object's fault, and is raised again."""
    if isinstance(error, MemoryError):
        raise error
    is_worded = isinstance(error, FieldError | ValueError)
    return one_line(error) if is_worded else f"{type(error).__name__}: {one_line(error)}"


def is_template(text: str) -> bool:
    return "{{" in text or "${" in text


def template_advice(text: str) -> str:
    """Says how to fill in the text. It is empty if the text is no template."""
    return TEMPLATE_ADVICE if "{{" in text else _VARIABLE_ADVICE if "${" in text else ""
