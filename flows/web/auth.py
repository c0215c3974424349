"""Authentication: a token in a header or a cookie, or the signed link of an alert."""

import time
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.security import APIKeyCookie, HTTPAuthorizationCredentials, HTTPBearer

from ...pipeline.access.links import InvalidLinkError, hash_route_name, verify_link
from ...pipeline.access.tokens import Grant
from ...pipeline.model.times import DAY_S
from .backend import Backend
from .errors import UnauthenticatedError, UnavailableError
from .kafka import KAFKA_DOWN
from .limits import FAILED_SIGN_IN_RATE, READ_RATE
from .operations import LinkSession, Session

COOKIE_NAME = "headland_session"
COOKIE_LIFETIME_S = 400 * DAY_S  # the most that browsers allow: a grower must not meet a sign-in page at night

_BEARER = HTTPBearer(auto_error=False, description="A token from `headland token create`.")
_COOKIE = APIKeyCookie(name=COOKIE_NAME, auto_error=False, description="Set by the sign-in link.")


def get_backend(request: Request) -> Backend:
    return request.app.state.backend


def authenticate(request: Request, secret: str | None) -> Grant:
    """A valid token is never refused for another client's failures."""
    backend = get_backend(request)
    if not secret:
        raise UnauthenticatedError("the request has no token")
    if grant := _require_loaded(backend).kafka.tokens.find_grant(secret.strip(), time.time()):
        return grant
    _count_failure(request)
    raise UnauthenticatedError("the token is unknown, revoked or expired")


def _require_loaded(backend: Backend) -> Backend:
    if not backend.kafka.has_loaded:
        raise UnavailableError(f"{KAFKA_DOWN}, so credentials cannot be checked")
    return backend


def _count_failure(request: Request) -> None:
    get_backend(request).buckets.consume(FAILED_SIGN_IN_RATE, request.client and request.client.host)


async def open_session(
    request: Request,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
    cookie: Annotated[str | None, Depends(_COOKIE)],
) -> Session:
    grant, backend = authenticate(request, bearer.credentials if bearer else cookie), get_backend(request)
    backend.buckets.consume(READ_RATE, grant.name)
    return Session(backend, grant)


async def open_link_session(request: Request, code: str) -> LinkSession:
    """`code` is the path parameter that follows `/a/`."""
    backend = _require_loaded(get_backend(request))
    try:
        link = verify_link(code, backend.kafka.alerts.link_key, time.time())
    except InvalidLinkError:
        _count_failure(request)
        raise
    backend.buckets.consume(READ_RATE, link)
    route_names = (name for name in backend.kafka.alerts.routes if hash_route_name(name) == link.route_hash)
    return LinkSession(backend, link.finding_id, next(route_names, "alert link"))


CurrentSession = Annotated[Session, Depends(open_session)]
CurrentLinkSession = Annotated[LinkSession, Depends(open_link_session)]


def sign_in(request: Request, response: Response, secret: str) -> None:
    """Set the session cookie on `response`. The cookie is the token, so revoking the token ends the session."""
    Session(get_backend(request), authenticate(request, secret)).require_scope("read")
    is_secure = (
        request.url.scheme == "https" or f"https://{request.url.netloc}" == get_backend(request).services.web_url
    )
    response.set_cookie(COOKIE_NAME, secret.strip(), int(COOKIE_LIFETIME_S), secure=is_secure, httponly=True)


def sign_out(response: Response) -> None:
    response.delete_cookie(COOKIE_NAME, httponly=True)
