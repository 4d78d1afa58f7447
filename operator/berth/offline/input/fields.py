"""Reads the fields of a hand-written manifest for which there is no schema."""

from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, TypeVar

from berth.model.frameworks.section import Section
from berth.offline.input.document import FieldError, is_template, template_advice
from berth.offline.input.normalize import converted
from berth.text import MAX_NAME_CHARACTERS

T = TypeVar("T")

# This takes replica for replicas, and not minReplicas for maxReplicas.
_MISSPELT_RATIO = 0.88


@dataclass(frozen=True)
class Field(Section):
    """A mapping in a manifest, which also notices the mistakes that people make."""

    misspelt: dict[str, str] = field(default_factory=dict)
    """By its path, each field that is all but the name of one that was looked for in vain."""

    def get(self, name: str, default: T) -> T:
        if name not in self.value:
            names = [each for each in self.value if len(each) < MAX_NAME_CHARACTERS]
            for near in get_close_matches(name, names, 1, _MISSPELT_RATIO):
                self.misspelt[self.path_to(near)] = name
        elif isinstance(value := self.value[name], str) and is_template(value):
            raise FieldError(self.path_to(name), template_advice(value))
        return super().get(name, default)

    def _converted(self, value: Any, shape: type[T], path: str) -> T:
        return converted(value, shape, path)

    def _error(self, path: str, cause: str) -> Exception:
        return FieldError(path, cause)
