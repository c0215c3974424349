"""Settings and HTTP client for the weather services, with retries and backoff."""

import json
import logging
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, override
from urllib.parse import quote_plus, urlencode

from pydantic import AfterValidator, Field, SecretStr
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import HTTPError, MaxRetryError

from ...pipeline.config import EnvironmentSettings, Seconds
from ...pipeline.errors import HeadlandError
from ...pipeline.http_client import create_http_client
from ...pipeline.model.times import format_duration

BACKOFF_S = (2.0, 8.0, 30.0)  # before each retry
RATE_LIMIT_DELAY_S = 60.0  # Open-Meteo limits requests per minute; POWER states no period
MAX_DELAY_S = 120.0
MAX_RESPONSE_BYTES = 200_000_000
_TOO_MANY_REQUESTS = 429
_QUOTA_EXHAUSTED = re.compile(r"(hourly|daily) api request limit", re.IGNORECASE)  # Open-Meteo's wording
_PLAN_REQUIRED = re.compile(r"requires the API .* plan")  # Open-Meteo's wording
_STREAM_ERROR = b"Unexpected error while streaming data: "  # Open-Meteo appends this to a body sent with HTTP 200
_JSON_ERROR = re.compile(rb'\s*\{[^{]*"error"\s*:\s*true')
_API_KEY_PARAMETER = re.compile(r"(apikey(?:=|%3D))[^&\s]+", re.IGNORECASE)

log = logging.getLogger(__name__)


def _redact_log_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = _API_KEY_PARAMETER.sub(r"\1***", record.getMessage()), ()
    return True


for _module in ("connection", "connectionpool", "poolmanager", "util.retry"):  # these log URLs
    logging.getLogger(f"urllib3.{_module}").addFilter(_redact_log_record)


class _ServiceRetry(Retry):
    """Waits for the longer of `BACKOFF_S` and the delay that the response asks for."""

    @override
    def get_backoff_time(self) -> float:
        return BACKOFF_S[len(self.history) - 1]

    @override
    def get_retry_after(self, response: BaseHTTPResponse | None) -> float:
        if response and (header := response.headers.get("Retry-After", "")).isdecimal():
            return max(float(header), self.get_backoff_time())
        return RATE_LIMIT_DELAY_S if response and response.status == _TOO_MANY_REQUESTS else self.get_backoff_time()


_RETRY = _ServiceRetry(len(BACKOFF_S), status_forcelist={408, _TOO_MANY_REQUESTS, *range(500, 1000)})
_REDIRECTS_ONLY = Retry(
    None, connect=0, read=0, other=0, redirect=10, raise_on_redirect=False, respect_retry_after_header=False
)


def _validate_base_url(url: str) -> str:
    if not re.fullmatch(r"https?://[\w.\-\[\]:]+(/[\w.\-/~%]*)?", url, re.ASCII):
        raise ValueError("expected a URL like https://api.open-meteo.com, with no user, password or query")
    return url.rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_validate_base_url)]


class WeatherSettings(EnvironmentSettings):
    power_url: BaseUrl = "https://power.larc.nasa.gov"
    open_meteo_url: BaseUrl | None = None
    open_meteo_archive_url: BaseUrl | None = None
    open_meteo_key: SecretStr | None = None
    weather_timeout: Annotated[Seconds, Field(gt=0)] = 120.0  # POWER documents responses of up to a minute

    def create_open_meteo_service(self, host: str, url: str | None) -> Service:
        """Default to the subdomain `host`, which has the prefix `customer-` for users with an API key."""
        default = f"https://{'customer-' if self.open_meteo_key else ''}{host}.open-meteo.com"
        return Service("Open-Meteo", url or default, self.weather_timeout, self.open_meteo_key)


class ServiceUnavailableError(HeadlandError):
    """Every retry failed, or the request quota is exhausted."""


@dataclass(frozen=True)
class Service:
    name: str
    url: str
    timeout_s: float
    key: SecretStr | None = None

    def __str__(self) -> str:
        return f"{self.name} at {self.url}"

    def get(self, path: str, parameters: Mapping[str, object]) -> bytes:
        """Return the response body, retrying transient failures according to `_RETRY`."""
        secret = {"apikey": self.key.get_secret_value()} if self.key else {}
        url, retry = f"{self.url}{path}?{urlencode({**parameters, **secret}, safe=',')}", _RETRY
        # `request` does not apply `_RETRY` itself: it would miss errors in the body, which is streamed to limit it.
        while True:
            deadline_s, error_response = time.monotonic() + self.timeout_s, None
            try:
                with (
                    create_http_client(self.url, self.timeout_s) as client,
                    client.request("GET", url, retries=_REDIRECTS_ONLY, preload_content=False) as response,
                ):
                    if response.status >= 300:
                        message, error_response = self._check_error_response(response), response
                    elif reason := _find_embedded_error(body := self._read_body(response, deadline_s)):
                        message = self._format_error(response.status, reason)
                    else:
                        return body
            except (HTTPError, OSError) as error:
                message = f"{self} {self._describe_error(error)}"
            try:
                retry = retry.increment()
            except MaxRetryError:
                raise ServiceUnavailableError(message) from None
            if (delay_s := retry.get_retry_after(error_response)) > MAX_DELAY_S:
                raise ServiceUnavailableError(message)
            log.warning("%s; retrying in %s", message, format_duration(delay_s))
            retry.sleep(error_response)

    def _read_body(self, response: BaseHTTPResponse, deadline_s: float) -> bytes:
        body = bytearray()
        while chunk := response.read1(1 << 20):
            body += chunk
            if len(body) > MAX_RESPONSE_BYTES:
                raise HeadlandError(f"{self} sent more than {MAX_RESPONSE_BYTES:,} bytes; request a shorter span")
            if time.monotonic() > deadline_s:
                raise TimeoutError
        return bytes(body)

    def _check_error_response(self, response: BaseHTTPResponse) -> str:
        """Return the error message if the request can be retried, and raise it otherwise."""
        reason = ""
        with suppress(HTTPError, OSError):
            reason = _extract_reason(response.read(100_000).decode(errors="replace"))
        message = self._format_error(response.status, reason)
        if _PLAN_REQUIRED.search(reason):
            message += "; a key that covers forecasts may not cover the archive, so use --source power, or upgrade"
        if response.status == _TOO_MANY_REQUESTS and _QUOTA_EXHAUSTED.search(reason):
            raise ServiceUnavailableError(message)
        if response.status not in _RETRY.status_forcelist:
            raise HeadlandError(message)
        return message

    def _format_error(self, status: int, reason: str) -> str:
        if self.key:  # an error response may echo the request
            key = self.key.get_secret_value()
            reason = reason.replace(key, "***").replace(quote_plus(key, safe=","), "***")
        return f"{self} returned HTTP {status}" + (f": {reason[:300]}" if reason else "")

    def _describe_error(self, error: BaseException | None) -> str:
        """Describe the underlying OSError. urllib3's own message is not quoted, since it may contain the API key."""
        while error and not isinstance(error, OSError):
            error = error.__context__
        if isinstance(error, TimeoutError):
            return f"timed out after {format_duration(self.timeout_s)}"
        return f"cannot be reached ({error.strerror})" if error and error.strerror else "sent an incomplete response"


def _find_embedded_error(body: bytes) -> str | None:
    """Return the error in a successful response. The rows before it may be a valid but truncated CSV."""
    if (start := body.find(_STREAM_ERROR)) >= 0:
        return " ".join(body[start:].decode(errors="replace").split())
    if _JSON_ERROR.match(body):
        return _extract_reason(body.decode(errors="replace")) or "an error with no reason"
    return None


def _extract_reason(body: str) -> str:
    """Return an error body's message: Open-Meteo's `reason`, or POWER's `messages` or `detail`."""
    with suppress(ValueError, AttributeError, RecursionError):
        content = json.loads(body)
        reason = next(filter(None, map(content.get, ("reason", "messages", "detail"))), "")
        parts = reason if isinstance(reason, list) else [reason]
        text = " ".join(str(part.get("msg", part) if isinstance(part, dict) else part) for part in parts)
        return " ".join(text.split())
    return ""
