"""Reads who leads, for the commands that only ask."""

import asyncio
import time
from http import HTTPStatus

import msgspec

from berth.kube.client import Api, ApiError
from berth.kube.lease_locks import DURATION_SECONDS, NAMES_LEASE, NAMES_NAMESPACE, Term, terms_in
from berth.model.kinds import LEASES
from berth.model.leader import Leader, Leaders
from berth.model.quantity import seconds_of, timestamp_of

# A leader renews every two seconds.
_SECOND_LOOK_SECONDS = 2.5
_MAX_CLOCK_SKEW_SECONDS = 900


async def read_leaders(api: Api) -> Leaders | None:
    """Returns None if the Lease cannot be read.

    The leader's clock may differ from ours, so a term in doubt is read again to see if it moves.
    """
    try:
        terms = later = await _terms(api)
        if any(map(_is_in_doubt, terms.values())):
            await asyncio.sleep(_SECOND_LOOK_SECONDS)
            later = await _terms(api)
    except ApiError as error:
        return {} if error.status == HTTPStatus.NOT_FOUND else None
    return {name: _leader(term, has_moved=term != terms.get(name)) for name, term in later.items()}


async def _terms(api: Api) -> dict[str, Term]:
    reply = await api.send("GET", LEASES.path(NAMES_NAMESPACE, NAMES_LEASE))
    return terms_in(msgspec.json.decode(reply))


def _leader(term: Term, *, has_moved: bool) -> Leader:
    if not term.holder:
        return Leader(is_live=False)
    if has_moved or _is_current(term):
        return Leader(is_live=True)
    renewed = _renewed(term)
    return Leader(is_live=False, last_renewed=timestamp_of(renewed) if renewed else "")


def _is_current(term: Term) -> bool:
    return abs(time.time() - _renewed(term)) < DURATION_SECONDS


def _is_in_doubt(term: Term) -> bool:
    return not _is_current(term) and time.time() - _renewed(term) < _MAX_CLOCK_SKEW_SECONDS


def _renewed(term: Term) -> float:
    try:
        return seconds_of(term.renewed)
    except (ValueError, OverflowError):
        return 0.0
