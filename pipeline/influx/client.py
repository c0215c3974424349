"""An InfluxDB client that classifies each failure as retryable, rejected data or fatal."""

import json
import logging
from base64 import b64encode
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

import polars as pl
from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.rest import ApiException
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import HTTPError, SSLError

from ..config import FOREVER, Services
from ..errors import HeadlandError

TIMEOUT_S = 30
WEEK_S = 7 * 24 * 3600  # the default shard duration of a database or bucket with unlimited retention
SHARD_DURATION_S = 26 * WEEK_S  # with the default, replaying thirty years would create 1,500 shards
_REJECTED_STATUSES = (400, 413, 422)
_RETRYABLE_STATUSES = (408, 429)  # and every 5xx
_NO_DATABASE_ERRORS = ("database not found", "no dbrp mapping found")  # from versions 1 and 2

log = logging.getLogger(__name__)


class InfluxUnavailableError(HeadlandError):
    """InfluxDB is down or overloaded, so the request may be retried."""


class LinesRejectedError(HeadlandError):
    """InfluxDB permanently rejected some lines of a write, and stored the others."""


class QueryError(InfluxUnavailableError):
    """InfluxDB failed a statement. It may be starting or busy, or the error may be permanent, so limit the retries."""


class _StatusError(HeadlandError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def quote_string(text: str) -> str:
    """Return `text` as an InfluxQL string literal."""
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"


def build_farm_filter(run: str, farm: str | None) -> str:
    """A `farm` of None selects the whole run."""
    return f'WHERE "run" = {quote_string(run)}' + ("" if farm is None else f' AND "farm" = {quote_string(farm)}')


class Influx:
    """Uses only the HTTP layer of influxdb-client, whose write and query APIs require version 2."""

    def __init__(self, services: Services, timeout_s: int = TIMEOUT_S) -> None:
        self._url, self._database = services.influx_url, services.influx_database
        self._retention_s = services.influx_retention
        ca_file = services.influx_ca_file and str(services.influx_ca_file)
        self._client: Any = InfluxDBClient(self._url, timeout=timeout_s * 1000, ssl_ca_cert=ca_file)
        self._headers, self._is_server_checked = {}, False
        token, password = services.influx_token, services.influx_password
        self._secrets = [secret.get_secret_value() for secret in (token, password) if secret]
        if token:
            self._headers["Authorization"] = f"Token {token.get_secret_value()}"
        elif password:
            credentials = b64encode(f"{services.influx_username}:{password.get_secret_value()}".encode()).decode()
            self._secrets.append(credentials)
            self._headers["Authorization"] = f"Basic {credentials}"

    def ensure_database(self) -> None:
        """Reject an unsupported server, create the database if it is missing, and apply any `influx_retention`."""
        name, retention_s, shards = self._database, self._retention_s, f"SHARD DURATION {SHARD_DURATION_S}s"
        if not self._is_server_checked:
            self._check_server()
        (databases,) = self.query(["SHOW DATABASES"])
        if databases.is_empty() or name not in databases["name"]:
            self._execute_ddl(f'CREATE DATABASE "{name}" WITH {shards}', "create the database or bucket")
        if retention_s is not None:
            duration = f"INF {shards}" if retention_s == FOREVER else f"{retention_s:.0f}s SHARD DURATION 0s"
            statement = f'ALTER RETENTION POLICY "autogen" ON "{name}" DURATION {duration}'
            self._execute_ddl(statement, "unset HEADLAND_INFLUX_RETENTION, and set the retention of")

    def write(self, lines: bytes) -> None:
        """Write line protocol, bisecting a body that is rejected whole for its size or for a malformed line."""
        try:
            self._post("/write", [("precision", "ms")], "text/plain; charset=utf-8", body=lines)
        except _StatusError as error:
            middle = lines.find(b"\n", len(lines) // 2, -1) + 1 or lines.rfind(b"\n", 0, -1) + 1
            # Version 1 stores the lines that it can parse, and reports a partial write. Version 2 stores none.
            is_unparsed = "unable to parse" in str(error) and "partial write" not in str(error)
            if middle and (is_unparsed or error.status == HTTPStatus.CONTENT_TOO_LARGE):
                self._write_halves(lines[:middle], lines[middle:])
            elif error.status in _REJECTED_STATUSES:
                raise LinesRejectedError(str(error)) from None
            elif error.status == HTTPStatus.NOT_FOUND and any(text in str(error) for text in _NO_DATABASE_ERRORS):
                self.ensure_database()
                raise InfluxUnavailableError(str(error)) from None
            else:
                raise

    def query(self, statements: Sequence[str]) -> list[pl.DataFrame]:
        """Return one table per statement, with times in epoch milliseconds and a column per GROUP BY tag."""
        results = self.execute(statements)
        if len({result["statement_id"] for result in results}) < len(statements) or results[-1].get("partial"):
            raise QueryError(f"InfluxDB at {self._url} returned a truncated response")
        series_by_statement: list[list[dict[str, Any]]] = [[] for _ in statements]
        for result in results:
            series_by_statement[result["statement_id"]] += result.get("series", [])
        return list(map(_build_table, series_by_statement))

    def execute(self, statements: Sequence[str]) -> list[dict[str, Any]]:
        """Return the raw JSON results. InfluxDB 2 returns none for a successful DELETE."""
        form = [("q", ";".join(statements))]
        # Chunked (one JSON line per chunk), because a server may silently truncate a response at its row limit.
        parameters = [("epoch", "ms"), ("chunked", "true")]
        body = self._post("/query", parameters, "application/x-www-form-urlencoded", post_params=form)
        try:
            results = [result for chunk in body.splitlines() for result in json.loads(chunk)["results"]]
        except ValueError, KeyError, TypeError:
            raise HeadlandError(f"{self._url} did not return an InfluxDB query response") from None
        for result in results:
            if "error" in result:  # sent with HTTP 200
                raise QueryError(f"InfluxDB at {self._url} failed a query: {result['error']}")
        return results

    def _check_server(self) -> None:
        try:
            headers = self._request("GET", "/ping").headers
        except _StatusError:  # a proxy may not forward this path, and the next request reports wrong credentials
            return
        version = headers.get("X-Influxdb-Version", "").removeprefix("v")
        if version.startswith("3."):
            product = f"InfluxDB 3 {headers.get('X-Influxdb-Build', '')}".strip()
            raise HeadlandError(
                f"{self._url} is {product} ({version}), which is not supported: Headland deletes series and "
                "queries whole seasons with InfluxQL; set HEADLAND_INFLUX_URL to InfluxDB 1 or 2"
            )
        if version.startswith("2."):
            try:
                self._set_bucket_shard_duration()
            except _StatusError as error:
                log.warning("cannot set the shard duration of bucket %r: %s", self._database, error)
        self._is_server_checked = True

    def _set_bucket_shard_duration(self) -> None:
        """Replace the default in a bucket with unlimited retention. Existing shards keep their duration."""
        for bucket in self._request("GET", "/api/v2/buckets", [("name", self._database)]).json()["buckets"]:
            rule = next(iter(bucket["retentionRules"]), {})
            if not rule.get("everySeconds") and rule.get("shardGroupDurationSeconds", 0) in (0, WEEK_S):
                rule = {"type": "expire", "everySeconds": 0, "shardGroupDurationSeconds": SHARD_DURATION_S}
                self._request("PATCH", f"/api/v2/buckets/{bucket['id']}", body={"retentionRules": [rule]})

    def _write_halves(self, first: bytes, second: bytes) -> None:
        """Write `second` even if a line of `first` is rejected."""
        try:
            self.write(first)
        except LinesRejectedError:
            self.write(second)
            raise
        self.write(second)

    def _execute_ddl(self, statement: str, hint: str) -> None:
        try:
            self.query([statement])
        except (QueryError, _StatusError) as error:
            raise HeadlandError(f"{error}; {hint} {self._database!r} yourself") from None

    def _post(self, path: str, parameters: list[tuple[str, str]], content_type: str, **payload: Any) -> bytes:
        return self._request("POST", path, [("db", self._database), *parameters], content_type, **payload).data

    def _request(
        self,
        method: str,
        path: str,
        parameters: Sequence[tuple[str, str]] = (),
        content_type: str = "application/json",
        **payload: Any,
    ) -> BaseHTTPResponse:
        try:
            response = self._client.api_client.call_api(
                path,
                method,
                query_params=list(parameters),
                header_params=self._headers | {"Content-Type": content_type},
                _preload_content=False,
                _return_http_data_only=True,
                **payload,
            )
            response.read(cache_content=True)  # here, so that a broken connection is classified
            return response
        except ApiException as error:
            if not error.status:
                raise HeadlandError(f"TLS handshake with InfluxDB at {self._url} failed: {error.reason!r}") from None
            body = error.body.decode(errors="replace") if isinstance(error.body, bytes) else str(error.body or "")
            for secret in self._secrets:  # a proxy may echo the request
                body = body.replace(secret, "***")
            detail = " ".join((body or str(error.reason)).split())[:300]
            message = f"InfluxDB at {self._url} returned HTTP {error.status}: {detail}"
            if error.status >= 500 or error.status in _RETRYABLE_STATUSES:
                raise InfluxUnavailableError(message) from None
            if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                message += "; check HEADLAND_INFLUX_TOKEN, or HEADLAND_INFLUX_USERNAME and _PASSWORD"
            raise _StatusError(message, error.status) from None
        except SSLError as error:
            raise InfluxUnavailableError(f"TLS connection to InfluxDB at {self._url} failed: {error}") from None
        except HTTPError:
            raise InfluxUnavailableError(f"cannot reach InfluxDB at {self._url}") from None


def _build_table(all_series: list[dict[str, Any]]) -> pl.DataFrame:
    columns: dict[str, list[Any]] = {}
    for series in all_series:
        rows = series.get("values", [])
        for name, values in zip(series["columns"], zip(*rows, strict=True), strict=False):
            columns.setdefault(name, []).extend(values)
        for name, value in series.get("tags", {}).items():
            columns.setdefault(name, []).extend([value] * len(rows))
    return pl.DataFrame(columns, strict=False)  # JSON encodes the float 20.0 as an integer
