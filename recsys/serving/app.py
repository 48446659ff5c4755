"""The server's routes. Bodies are parsed and answers are written here, and not by FastAPI."""

import mimetypes
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from recsys.core import limits
from recsys.core.errors import InputError, quoted
from recsys.core.version import VERSION
from recsys.serving import metrics, schema
from recsys.serving.access import Access
from recsys.serving.bodies import TOO_LARGE, BodyReader
from recsys.serving.middleware import Gate, error_response, json_response
from recsys.serving.reloader import Live, Reloader
from recsys.serving.scoring import InternalError, ScoringQueue, UnavailableError

_PAGE = Path(__file__).parent / "page"
_STATUSES = {InputError: 422, InternalError: 500, UnavailableError: 503}
_REFUSALS: tuple[type[Exception], ...] = (*_STATUSES, HTTPException, RequestValidationError)
_MEANINGS = {
    401: "The token is missing or wrong.",
    403: "The server has no token, and the Host header is not a local one.",
    413: TOO_LARGE,
    415: "The body is not sent as application/json.",
    422: "The request is malformed or past a limit, or the model can't answer it.",
    503: "The server has no model yet, or is overloaded.",
}


def build_app(reloader: Reloader, access: Access) -> ASGIApp:
    def live() -> Live:
        if reloader.live is None:
            raise UnavailableError("The server has no model yet.")
        return reloader.live

    queue, bodies = ScoringQueue(lambda: live().recommender), BodyReader()
    app = FastAPI(
        title="recsys",
        version=VERSION,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # It would record paths.
    )

    def admit(request: Request, parameters: Collection[str] = ()) -> None:
        _check_query(request, parameters)
        live()
        queue.check_room()

    @app.post("/v1/recommend", **_documented(schema.RecommendBody, schema.Recommendation))
    async def recommend(request: Request) -> Response:
        """Recommend items for a session or a user, best first."""
        admit(request)
        async with bodies.holding(request) as body:
            result = await queue.recommend(schema.RecommendBody.keywords(body))
        metrics.LISTS.labels(result["source"]).inc()
        return json_response(result)

    @app.post("/v1/similar", **_documented(schema.SimilarBody, schema.ItemList))
    async def similar(request: Request) -> Response:
        """List the items that go with an item, or that are like it."""
        admit(request)
        async with bodies.holding(request) as body:
            keywords = schema.SimilarBody.keywords(body)
            return json_response(await queue.call(lambda model: model.similar(**keywords)))

    @app.get("/v1/items", **_documented())
    async def items(
        request: Request,
        q: Annotated[str, Query(max_length=limits.HTTP_SEARCH_CHARACTERS)] = "",
        k: Annotated[int, Query(ge=1, le=limits.HTTP_K)] = 20,
    ) -> Response:
        """Find up to k items whose id or title has the text q."""
        admit(request, ("q", "k"))
        return json_response(await queue.call(lambda model: model.search(q, k)))

    @app.get("/v1/model", **_documented())
    async def model() -> Response:
        """Describe the live model, and what a request to it may hold."""
        return json_response(live().description)

    @app.get("/healthz", responses=_errors(403))
    async def healthz() -> Response:
        """Answer as long as the process runs."""
        return json_response({"status": "ok"})

    @app.get("/readyz", responses=_errors(403, 503))
    async def readyz() -> Response:
        """Answer with 200 once a model is loaded and warm."""
        live()
        return json_response({"status": "ready"})

    @app.get("/metrics", response_class=Response, responses=_errors(403))
    async def prometheus_metrics() -> Response:
        """Give the metrics in Prometheus's text format."""
        return Response(generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST)

    _add_pages(app)
    for kind in _REFUSALS:
        app.add_exception_handler(kind, _refuse)
    components = app.openapi().setdefault("components", {})  # FastAPI keeps this document.
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    routes = {"/", "/docs", "/openapi.json", *app.openapi()["paths"]}
    return Gate(_with_shortcut(app, "/v1/recommend", recommend), access, routes)


def _with_shortcut(
    app: ASGIApp, path: str, endpoint: Callable[[Request], Awaitable[Response]]
) -> ASGIApp:
    """Take a POST to the busiest route straight to its endpoint, past FastAPI's layers."""

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] != path or scope["method"] != "POST":
            return await app(scope, receive, send)
        request = Request(scope, receive)
        try:
            response = await endpoint(request)
        except _REFUSALS as error:
            response = await _refuse(request, error)
        return await response(scope, receive, send)

    return dispatch


def _errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {each: {"model": schema.Error, "description": _MEANINGS[each]} for each in statuses}


def _documented(body: type[schema.Body] | None = None, answer: Any = None) -> dict[str, Any]:
    """The options of a route under /v1 that describe it in OpenAPI. They validate nothing."""
    extra: dict[str, Any] = {"security": [{"token": []}, {}]}
    if body is None:
        return {"responses": _errors(401, 403, 422, 503), "openapi_extra": extra}
    content = {"application/json": {"schema": body.model_json_schema()}}
    extra["requestBody"] = {"required": True, "content": content}
    return {"responses": {200: {"model": answer}} | _errors(*_MEANINGS), "openapi_extra": extra}


def _check_query(request: Request, known: Collection[str]) -> None:
    """Reject unknown query parameters: ignoring `?user=42` would return the wrong list."""
    if not request.scope["query_string"]:
        return
    for name in request.query_params:
        if name not in known:
            advice = f"Choose from: {', '.join(known)}." if known else "Put it in the JSON body."
            raise InputError(f"Unknown parameter {quoted(name)} in the URL. {advice}")


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        headers = error.headers or {}
        reasons = {
            404: "There is no such route. The page /docs lists them.",
            405: f"This route takes {headers.get('Allow')}. The page /docs shows how to call it.",
        }
        response = error_response(error.status_code, reasons.get(error.status_code, error.detail))
        response.headers.update(headers)
        return response
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return error_response(422, f"The value of {first['loc'][-1]!r} is refused. {first['msg']}.")
    return error_response(_STATUSES[type(error)], str(error))


def _add_pages(app: FastAPI) -> None:
    """Add a fixed route for each static file, so that no request path is used as a file path."""

    def add(route: str, file: Path) -> None:
        content, (media_type, _) = file.read_bytes(), mimetypes.guess_type(file)

        async def page(_: Request) -> Response:
            return Response(content, media_type=media_type)

        app.add_route(route, page, include_in_schema=False)

    for file in _PAGE.glob("*.*"):
        add({"index.html": "/", "docs.html": "/docs"}.get(file.name, f"/page/{file.name}"), file)
