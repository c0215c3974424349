"""The errors of a request, and their HTTP statuses."""

from http import HTTPStatus

from fastapi.exceptions import RequestValidationError

from ...pipeline.access.links import InvalidLinkError
from ...pipeline.errors import HeadlandError
from ...pipeline.mapping.upload import UploadTooLargeError
from ...pipeline.status.common import NotFoundError


class UnauthenticatedError(HeadlandError):
    """The request has no token, or one that is unknown, revoked or expired."""


class ForbiddenError(HeadlandError):
    """The token lacks a scope, or the request came from another site."""


class RateLimitError(HeadlandError):
    """The request may be repeated later."""


class UnavailableError(HeadlandError):
    """Kafka or InfluxDB failed. The message names no address, since any client may see it."""


_STATUSES = {
    UnauthenticatedError: HTTPStatus.UNAUTHORIZED,
    ForbiddenError: HTTPStatus.FORBIDDEN,
    InvalidLinkError: HTTPStatus.FORBIDDEN,
    NotFoundError: HTTPStatus.NOT_FOUND,
    UploadTooLargeError: HTTPStatus.CONTENT_TOO_LARGE,
    RateLimitError: HTTPStatus.TOO_MANY_REQUESTS,
    UnavailableError: HTTPStatus.SERVICE_UNAVAILABLE,
}
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: {"Retry-After": "1"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "5"},
}


def get_http_status(error: HeadlandError) -> HTTPStatus:
    return _STATUSES.get(type(error), HTTPStatus.BAD_REQUEST)


def get_error_headers(error: HeadlandError) -> dict[str, str] | None:
    return _HEADERS.get(get_http_status(error))


def describe_validation_error(error: RequestValidationError) -> HeadlandError:
    detail = error.errors()[0]
    return HeadlandError(f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}")
