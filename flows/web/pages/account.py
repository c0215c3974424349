"""Signing in and out, the choice of units, and the static files."""

from typing import Annotated

from fastapi import Form, Request, Response

from ....dashboards.web.formatter import UnitSystem
from ....dashboards.web.rendering import load_static_files
from ....pipeline.errors import HeadlandError
from ....pipeline.status.common import NotFoundError
from ...live.sign_in import SIGN_IN_PATH
from ..auth import COOKIE_LIFETIME_S, CurrentSession, sign_in, sign_out
from .responses import UNITS_COOKIE, build_error_response, build_page_response, build_redirect, create_router

router = create_router()

NextUrl = Annotated[str, Form(alias="next")]


@router.get(SIGN_IN_PATH)
async def follow_sign_in_link(request: Request, token: str = "") -> Response:
    """Redirect, so that the token leaves the address bar."""
    if not token:
        return build_page_response(request, "sign_in")
    sign_in(request, response := build_redirect("/"), token)
    return response


@router.post(SIGN_IN_PATH)
async def submit_token(request: Request, token: Annotated[str, Form()] = "", next_url: NextUrl = "/") -> Response:
    """`token` may be a whole sign-in link."""
    try:
        sign_in(request, response := build_redirect(next_url), token.rpartition("token=")[2])
    except HeadlandError as error:
        return build_error_response(request, error, next_url=next_url)
    return response


@router.post("/sign-out")
async def end_session() -> Response:
    sign_out(response := build_redirect(SIGN_IN_PATH))
    return response


@router.post("/units")
async def set_units(_: CurrentSession, units: Annotated[UnitSystem, Form()], next_url: NextUrl = "/") -> Response:
    response = build_redirect(next_url)
    response.set_cookie(UNITS_COOKIE, units, int(COOKIE_LIFETIME_S), httponly=True)
    return response


@router.get("/static/{name}")
async def get_static_file(name: str) -> Response:
    if not (file := load_static_files().get(name)):
        raise NotFoundError(f"there is no file {name!r:.100}")
    return Response(file.text, media_type=file.media_type, headers={"Cache-Control": "max-age=31536000, immutable"})
