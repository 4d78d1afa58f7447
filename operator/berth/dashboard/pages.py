"""The page, and the details that a click opens beside it. Each of those is a page too."""

from http import HTTPStatus
from urllib.parse import urlencode

from aiohttp import web

from berth.dashboard.board import Board
from berth.dashboard.listing import Listing, Lists, matching
from berth.dashboard.rendering import render
from berth.dashboard.state import State
from berth.errors import UserError
from berth.overview.waiting import Waiter, folded

_EXPLAINED = "Pod", "PodGroup", "Queue"


class Pages:
    """The handlers. Names travel in the query, since one from a file may hold any character."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._last_search: tuple[object, list[list[Waiter]]] = None, []

    async def overview(self, request: web.Request) -> web.Response:
        state = await self._board.look()
        return self._page(
            request,
            "overview.html",
            state,
            waiting=state and self._waiting_list(state, _lists(request)),
            has_map=state is not None and request.query.get("map") == state.map_digest,
            by_team=request.query.get("colour") == "team",
        )

    async def node(self, request: web.Request) -> web.Response:
        state, name = await self._state(request), request.query.get("name", "")
        if name not in state.node_map.nodes:
            return self._gone(request, state, "Node", name)
        pool, use = state.node_map.nodes[name]
        problems = [each for each in state.overview.problems if each.node == name]
        return self._page(request, "node.html", state, pool=pool, use=use, problems=problems)

    async def nodes(self, request: web.Request) -> web.Response:
        """The search above the map sends `find`, which goes straight to a node of that name."""
        state = await self._state(request)
        if (name := request.query.get("find")) is None:
            return self._page(request, "nodes.html", state)
        view, key = ("node", "name") if name.strip() in state.node_map.nodes else ("nodes", "q")
        raise web.HTTPFound(f"{view}?{urlencode({key: name.strip()}, errors='replace')}")

    async def pods(self, request: web.Request) -> web.Response:
        return self._page(request, "pods.html", await self._state(request))

    async def budget(self, request: web.Request) -> web.Response:
        state, name = await self._state(request), request.query.get("name", "")
        if (budget := state.overview.budgets.get(name)) is None:
            return self._gone(request, state, "PodDisruptionBudget", name)
        return self._page(request, "budget.html", state, name=name, budget=budget)

    async def explain(self, request: web.Request) -> web.Response:
        kind, name = request.query.get("kind", ""), request.query.get("name", "")
        if kind not in _EXPLAINED:
            raise web.HTTPBadRequest(text=f"kind must be one of {', '.join(_EXPLAINED)}\n")
        state = await self._state(request)
        if kind == "Queue" and (row := state.queues.get(name)):
            return self._page(request, "queue.html", state, name=name, row=row)
        try:
            answer = await self._board.explain(state, kind, name)
        except UserError:
            return self._gone(request, state, kind, name)
        pod = state.pod(name) if kind == "Pod" else None
        reserved = (each for each in state.overview.reservations if each.waiter.name == name)
        return self._page(
            request,
            "explain.html",
            state,
            kind=kind,
            name=name,
            answer=answer,
            waiter=state.waiter(kind, name),
            pod=pod,
            gang=pod and pod.group and f"{pod.namespace}/{pod.group.name}",
            queue=state.overview.queue_of.get(name.partition("/")[0]),
            reservation=next(reserved, None) if kind == "PodGroup" else None,
        )

    async def _state(self, request: web.Request) -> State:
        if (state := await self._board.look()) is None:
            page = self._page(request, "loading.html", None)
            raise web.HTTPServiceUnavailable(text=page.text, content_type="text/html")
        return state

    def _waiting_list(self, state: State, lists: Lists) -> Listing:
        """Keeps the last search's result, since a browser asks again every few seconds."""
        search, runs = lists.search(""), state.runs
        if search:
            if self._last_search[0] != (question := (state.number, search)):
                self._last_search = question, folded(matching(state.overview.waiting, search))
            runs = self._last_search[1]
        return lists.page_of("", runs, len(state.overview.waiting))

    def _gone(self, request: web.Request, state: State, kind: str, name: str) -> web.Response:
        page = self._page(request, "gone.html", state, kind=kind, name=name)
        page.set_status(HTTPStatus.NOT_FOUND)
        return page

    def _page(
        self, request: web.Request, template: str, state: State | None, /, **values: object
    ) -> web.Response:
        html = render(template, state=state, board=self._board, lists=_lists(request), **values)
        return web.Response(text=html, content_type="text/html")


def _lists(request: web.Request) -> Lists:
    """Addresses are relative, so that a proxy may add a path."""
    query = {key: value for key, value in request.query.items() if key != "map"}
    return Lists(request.path.removeprefix("/") or "./", query)
