import json
import logging
import os
import socket
import time
import traceback
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner
from weather_server import StubResponse, make_forecast_response

from headland.flows.cli import app
from headland.pipeline.errors import HeadlandError
from headland.producers.weather import client
from headland.producers.weather.client import ServiceUnavailableError, WeatherSettings
from headland.producers.weather.forecast import fetch_forecast

SMALL_CSV = StubResponse(
    "latitude,longitude,elevation,utc_offset_seconds\n1,2,3,0\n\ntime,temperature_2m (°C)\n".encode()
)
SMALL_CSV = StubResponse(SMALL_CSV.body + b"2020-01-01T00:00,3.5\n2020-01-01T01:00,NaN\n2020-01-01T02:00,2.5\n")
STREAM_ERROR = b"Unexpected error while streaming data: timeoutReached"


def make_error_response(status, **content):
    return StubResponse(json.dumps(content).encode(), status)


@pytest.fixture(autouse=True)
def delays_s(weather_server, monkeypatch, tmp_path):
    delays_s = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=delays_s.append))
    monkeypatch.setenv("HEADLAND_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    return delays_s


def run_weather(*options, first="2020-01-01", last="2020-01-31"):
    arguments = [
        "weather",
        "--lat",
        "39.739",
        "--lon",
        "-104.99",
        "--from",
        first,
        "--to",
        last,
        "--out",
        "w.csv",
        "--json",
    ]
    return json.loads(CliRunner().invoke(app, [*arguments, *options], catch_exceptions=False).stdout)


POWER = {"start": "20200101", "end": "20200131", "community": "AG", "format": "CSV"}
OPEN_METEO = {"start_date": "2020-01-01", "end_date": "2020-01-31", "format": "csv", "timezone": "GMT"}


@pytest.mark.parametrize(
    ("options", "sample", "path", "parameters"),
    [
        ([], "POWER_hourly*", "/api/temporal/hourly/point", POWER | {"time-standard": "UTC"}),
        (["--daily"], "POWER_Point_Daily_1983*", "/api/temporal/daily/point", POWER | {"time-standard": "LST"}),
        (["--source", "open-meteo"], "open-meteo*", "/v1/archive", OPEN_METEO),
    ],
)
def test_a_download_is_saved_unchanged_and_cached(weather_server, shared, tmp_path, options, sample, path, parameters):
    weather_server.responses = [StubResponse(body := next((shared / "data/formats").glob(sample)).read_bytes())]
    assert [run_weather(*options)["cached"], run_weather(*options)["cached"]] == [False, True]
    assert (tmp_path / "w.csv").read_bytes() == body
    ((request_path, query),) = weather_server.requests
    assert request_path == path
    assert query.items() >= (parameters | {"latitude": "39.7390", "longitude": "-104.9900"}).items()
    assert not run_weather(*options, "--refresh")["cached"]
    assert not run_weather(*options, last="2020-01-30")["cached"]


def test_only_recent_weather_expires_from_the_cache(weather_server, tmp_path):
    weather_server.responses, recent = [SMALL_CSV], str(datetime.now(UTC).date() - timedelta(10))
    assert run_weather(last="2020-01-01").items() >= {"rows": 2, "gaps": 22}.items()
    assert [run_weather(last=recent)["cached"], run_weather(last=recent)["cached"]] == [False, True]
    for file in (tmp_path / "cache/weather").iterdir():
        os.utime(file, (time.time() - 90_000,) * 2)
    assert [run_weather(last="2020-01-01")["cached"], run_weather(last=recent)["cached"]] == [True, False]


@pytest.mark.parametrize(
    ("failures", "expected_s"),
    [
        (
            [StubResponse(status=503), StubResponse(b"cut", headers=[("Content-Length", 99)]), StubResponse(delay_s=5)],
            [2, 8, 30],
        ),
        (
            [make_error_response(429, reason="Minutely API request limit exceeded. Please try again in one minute.")],
            [60],
        ),
        ([StubResponse(status=429, headers=[("Retry-After", 7)])], [7]),
        ([StubResponse(SMALL_CSV.body.rpartition(b"2020")[0] + STREAM_ERROR)], [2]),
    ],
)
def test_transient_failures_are_retried_with_backoff(weather_server, monkeypatch, delays_s, failures, expected_s):
    monkeypatch.setenv("HEADLAND_WEATHER_TIMEOUT", "1s")
    weather_server.responses = [*failures, SMALL_CSV]
    assert run_weather()["rows"] == 2
    assert delays_s == expected_s


@pytest.mark.parametrize(
    ("response", "message", "request_count"),
    [
        (StubResponse(status=500), "HTTP 500", 4),
        (StubResponse(SMALL_CSV.body + STREAM_ERROR), "HTTP 200: Unexpected error .* timeoutReached", 4),
        (make_error_response(200, reason="No data for s3cret/+key", error=True), r"HTTP 200: No data for \*\*\*", 4),
        (
            make_error_response(403, reason="This API endpoint requires the API Professional or Enterprise plan"),
            "Professional .* may not cover the archive, so use --source power",
            1,
        ),
        (
            make_error_response(429, reason="Daily API request limit exceeded. Please try again tomorrow."),
            "tomorrow",
            1,
        ),
        (StubResponse(status=503, headers=[("Retry-After", 3600)]), "HTTP 503", 1),
        (
            make_error_response(422, messages=["Please provide a correct start date."]),
            "422: Please provide a correct",
            1,
        ),
        (
            make_error_response(400, reason="The key s3cret/+key is invalid: apikey=s3cret%2F%2Bkey"),
            r"The key \*\*\*",
            1,
        ),
        (StubResponse(b"<html>Sign in to the guest network</html>"), "weather that cannot be parsed", 1),
    ],
)
def test_a_permanent_failure_raises_and_leaves_no_files(
    weather_server, monkeypatch, tmp_path, caplog, response, message, request_count
):
    monkeypatch.setenv("HEADLAND_OPEN_METEO_KEY", "s3cret/+key")
    weather_server.responses = [response]
    with pytest.raises(HeadlandError, match=message) as raised:
        run_weather("--source", "open-meteo")
    assert [query["apikey"] for _, query in weather_server.requests] == ["s3cret/+key"] * request_count
    assert "s3cret" not in str(raised.value) + caplog.text
    assert list(tmp_path.rglob("*.csv")) == []


def test_redirects_are_followed_up_to_a_limit(weather_server, delays_s):
    redirect = StubResponse(status=302, headers=[("Location", "/moved")])
    weather_server.responses = [*[redirect] * 5, SMALL_CSV, redirect]
    assert run_weather()["rows"] == 2
    assert weather_server.requests[-1] == ("/moved", {})
    with pytest.raises(HeadlandError, match="HTTP 302"):
        run_weather("--refresh")
    assert delays_s == []


def test_the_response_size_is_limited(weather_server, monkeypatch):
    monkeypatch.setattr(client, "MAX_RESPONSE_BYTES", 100)
    weather_server.responses = [SMALL_CSV]
    with pytest.raises(HeadlandError, match="more than 100 bytes"):
        run_weather()
    assert len(weather_server.requests) == 1


def test_the_timeout_covers_the_whole_body(weather_server, monkeypatch):
    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=iter(range(0, 10_000, 121)).__next__))
    weather_server.responses = [SMALL_CSV]
    with pytest.raises(ServiceUnavailableError, match="timed out after 2 min"):
        run_weather()


def test_the_api_key_is_redacted_from_urllib3_logs_and_tracebacks(weather_server, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "urllib3")
    monkeypatch.setenv("HEADLAND_OPEN_METEO_KEY", "s3cret/+key")
    with socket.socket() as unreachable:
        unreachable.bind(("127.0.0.1", 0))  # not listening, so connections are refused
        location = f"http://127.0.0.1:{unreachable.getsockname()[1]}/?apikey=s3cret&next=%3Fapikey%3Ds3cret"
        weather_server.responses = [
            StubResponse(status=503, headers=[("malformed header", "x")]),
            StubResponse(b"cut", headers=[("Content-Length", 99)]),
            StubResponse(status=307, headers=[("Location", location)]),
        ]
        with pytest.raises(ServiceUnavailableError, match=r"cannot be reached \(Connection refused") as raised:
            run_weather("--source", "open-meteo")
    loggers = {record.name for record in caplog.records if "apikey=***" in record.getMessage()}
    assert loggers == {f"urllib3.{name}" for name in ("connection", "connectionpool", "poolmanager", "util.retry")}
    assert "sent an incomplete response; retrying in 8 s" in caplog.text
    assert "s3cret" not in caplog.text + "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("span", "message"),
    [({"first": "2020-03-01"}, "is empty"), ({"last": "2199-01-01"}, "future"), ({"first": "1990-01-01"}, "--daily")],
)
def test_an_invalid_span_sends_no_request(weather_server, span, message):
    with pytest.raises(HeadlandError, match=message):
        run_weather(**span)
    assert weather_server.requests == []


def test_null_forecast_hours_are_omitted_and_invalid_forecasts_rejected(weather_server):
    settings = WeatherSettings.from_environment()
    weather_server.responses = [
        make_forecast_response([4.5, None, 0]),
        make_forecast_response([-999]),
        make_forecast_response([None]),
        SMALL_CSV,
    ]
    first, last = fetch_forecast(41, -90, settings)
    assert (first.air_temperature_c, last.air_temperature_c, last.time - first.time) == (4.5, 0, timedelta(hours=2))
    for _ in range(3):
        with pytest.raises(HeadlandError, match="forecast"):
            fetch_forecast(41, -90, settings)
