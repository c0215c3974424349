"""What every page's route shares: the user's units, the response's headers, and errors as HTML."""

from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, override

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from ....dashboards.web.formatter import UNIT_SYSTEMS, PageFormatter
from ....dashboards.web.rendering import CONTENT_SECURITY_POLICY, render_page
from ....dashboards.web.status import Status
from ....pipeline.errors import HeadlandError
from ....pipeline.text import format_sentence
from ...live.sign_in import SIGN_IN_PATH
from ..auth import COOKIE_NAME
from ..errors import describe_validation_error, get_error_headers, get_http_status

UNITS_COOKIE = "headland_units"
_ERROR_TITLES = {
    HTTPStatus.FORBIDDEN: "Not allowed",
    HTTPStatus.NOT_FOUND: "Not found",
    HTTPStatus.TOO_MANY_REQUESTS: "Too many requests",
    HTTPStatus.SERVICE_UNAVAILABLE: "Headland is not working",
}


def create_formatter(request: Request, timezone: str = "UTC") -> PageFormatter:
    unit_system = request.cookies.get(UNITS_COOKIE)
    return PageFormatter(datetime.now(UTC), unit_system if unit_system in UNIT_SYSTEMS else "logger", timezone)


def build_page_response(
    request: Request, name: str, formatter: PageFormatter | None = None, /, **context: object
) -> HTMLResponse:
    """Render the template `name`. `next_url` defaults to this page, unless its URL may hold a token."""
    path = request.url.path
    next_url = "/" if path == SIGN_IN_PATH else f"{path}?{request.url.query}".removesuffix("?")
    context = {"path": path, "next_url": next_url} | context
    html = render_page(name, formatter or create_formatter(request), **context).encode(errors="replace")
    return HTMLResponse(html, headers={"Content-Security-Policy": CONTENT_SECURITY_POLICY})


def build_redirect(url: str) -> Response:
    """Redirect to the local `url`. Any other goes to `/`, since it may come from a form."""
    is_local = url.startswith("/") and not url.startswith(("//", "/\\")) and url.isprintable()
    return RedirectResponse(url if is_local else "/", HTTPStatus.SEE_OTHER)


def build_error_response(request: Request, error: HeadlandError, **context: object) -> Response:
    status, is_action = get_http_status(error), request.method == "POST"
    if status == HTTPStatus.UNAUTHORIZED:
        has_token = COOKIE_NAME in request.cookies or request.url.path == SIGN_IN_PATH
        notice = Status("bad", format_sentence(str(error))) if has_token else None
        response = build_page_response(request, "sign_in", notice=notice, **context)
    else:
        title = "That did not succeed" if is_action else _ERROR_TITLES.get(status, "Invalid address")
        can_retry = not is_action and status in (HTTPStatus.SERVICE_UNAVAILABLE, HTTPStatus.TOO_MANY_REQUESTS)
        context |= {"title": title, "message": str(error), "can_retry": can_retry, "is_action": is_action}
        response = build_page_response(request, "error", **context)
    response.status_code = status
    response.headers.update(get_error_headers(error) or {})
    return response


class _PageRoute(APIRoute):
    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle_request = super().get_route_handler()

        async def handle_with_error_page(request: Request) -> Response:
            try:
                return await handle_request(request)
            except RequestValidationError as error:
                return build_error_response(request, describe_validation_error(error))
            except HeadlandError as error:
                return build_error_response(request, error)

        return handle_with_error_page


def create_router() -> APIRouter:
    return APIRouter(route_class=_PageRoute, include_in_schema=False)
