"""Middleware for every request: access control, security headers and metrics."""

import time
from collections.abc import Collection
from typing import Any

from pydantic_core import to_json
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recsys.serving import metrics
from recsys.serving.access import Access

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_ERROR_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


def json_response(content: Any, status: int = 200) -> Response:
    body = to_json(content, inf_nan_mode="null")
    return Response(body, status, _ERROR_HEADERS.get(status), "application/json")


def error_response(status: int, reason: str) -> Response:
    return json_response({"error": reason}, status)


class Gate:
    """ASGI middleware. Only the paths in `routes` become metric labels, to keep those bounded."""

    def __init__(self, app: ASGIApp, access: Access, routes: Collection[str]) -> None:
        self._app, self._access, self._routes = app, access, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, path, status = time.perf_counter(), scope["path"], 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        refusal = self._access.refusal(path, dict(scope["headers"]))
        app = error_response(*refusal) if refusal else self._app
        try:
            await app(scope, receive, send_with_headers)
        finally:
            route = path if path in self._routes else "other"
            metrics.REQUESTS.labels(route, status).inc()
            metrics.REQUEST_SECONDS.labels(route).observe(time.perf_counter() - began)
