"""What applies to every request: cross-site request protection, security headers and metrics."""

import time
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .metrics import ServiceMetrics

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
# A response's own value for any of these is kept.
_DEFAULT_HEADERS = {
    b"cache-control": b"no-store",
    b"content-security-policy": b"default-src 'none'; frame-ancestors 'none'",
    b"referrer-policy": b"strict-origin",  # a path or query may hold a secret; `no-referrer` would blank `Origin`
    b"x-content-type-options": b"nosniff",
    b"x-frame-options": b"DENY",
}


def is_cross_site(headers: Headers, web_url: str | None) -> bool:
    """Return whether a browser sent the request for a page of another origin, which includes another port."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    # Browsers send that header only over HTTPS and to loopback. Every one sends `Origin` with a POST.
    origin = headers.get("origin")
    return origin is not None and origin != web_url and origin.partition("://")[2] != headers.get("host")


class RequestMiddleware:
    def __init__(self, app: ASGIApp, metrics: ServiceMetrics, web_url: str | None) -> None:
        self._app, self._metrics, self._web_url = app, metrics, web_url

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_s, status = time.perf_counter(), int(HTTPStatus.INTERNAL_SERVER_ERROR)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, names = int(message["status"]), {name for name, _ in message["headers"]}
                defaults = (header for header in _DEFAULT_HEADERS.items() if header[0] not in names)
                message["headers"] = [*message["headers"], *defaults]
            await send(message)

        app = self._app
        if scope["method"] not in _SAFE_METHODS and is_cross_site(Headers(scope=scope), self._web_url):
            app = JSONResponse(
                dict.fromkeys(("error", "message"), "the request came from another site"), HTTPStatus.FORBIDDEN
            )
        try:
            await app(scope, receive, send_with_headers)
        except ClientDisconnect:  # as a station on a poor link often does
            status = int(HTTPStatus.BAD_REQUEST)
        finally:
            # The route's template, since the path itself may hold a secret.
            route = getattr(scope.get("route"), "path", "unmatched")
            self._metrics.record_request(route, status, time.perf_counter() - start_s)
