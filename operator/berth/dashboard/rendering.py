"""Fills in the templates. All that they insert is escaped, and control characters spelled out."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from berth.model.quantity import timestamp_of
from berth.overview import moves, pools, wording
from berth.text import printable


def _as_text(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


_templates = Environment(
    loader=PackageLoader("berth.dashboard"),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    counted=wording.counted,
    duration=wording.duration,
    number="{:,}".format,
    percent_of=pools.percent,
    timestamp=timestamp_of,
)
_templates.globals.update(wording=wording, IN_FLIGHT=moves.IN_FLIGHT)


def render(template: str, **values: object) -> Markup:
    return Markup(_templates.get_template(template).render(values))
