"""The upload endpoints. Each answers with success only once Kafka has acknowledged the readings."""

import asyncio
import base64
import gzip
import io
import time
import zlib
from collections import OrderedDict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from http import HTTPStatus
from typing import Any, override
from urllib.parse import unquote_plus

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.routing import APIRoute

from ...pipeline.access.tokens import Grant
from ...pipeline.errors import HeadlandError
from ...pipeline.kafka.dead_letters import UPLINK_KEY, DeadLetter, build_uplink_source
from ...pipeline.mapping.documents import decode_documents, parse_documents
from ...pipeline.mapping.line_protocol import decode_lines
from ...pipeline.mapping.upload import DecodedUpload, UploadTooLargeError, format_errors
from ...pipeline.model.records import LIVE
from ...pipeline.model.times import MINUTE_S, to_datetime
from ...pipeline.notices import FarmCatalog, encode_notice
from ...pipeline.text import format_count
from ...producers.ingest.stations import DEFAULT_STATION, Station, decode_ecowitt, decode_wunderground
from ...producers.ingest.webhooks import WebhookDecoder
from ...producers.uplinks.devices import Devices
from .auth import authenticate, get_backend
from .errors import ForbiddenError, get_http_status
from .limits import FARM_UPLOAD_RATE, FLEET_UPLOAD_RATE, MAX_BODY_BYTES, MAX_UPLOAD_BYTES

CATALOG_INTERVAL_S = 10 * MINUTE_S  # a station's rows are sent again this often, since a push may have removed them
SCOPED_UPLINK_KEY = b"webhook"  # the bridge does not retry these, since its catalog may name a farm outside the grant


class _DirectRoute(APIRoute):
    """Calls its endpoint with the request alone. FastAPI's parameter handling would parse each query a second time."""

    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


router = APIRouter(tags=["ingest"], route_class=_DirectRoute)


class IngestState:
    """Caches, whose loss costs only a repeated message."""

    def __init__(self, devices: Devices | None) -> None:
        self.webhooks = WebhookDecoder(devices)
        self.catalog_times_s = OrderedDict[tuple[str, ...], float]()  # by farm, token and sensor names, oldest first


def _authorize(request: Request, secret: str | None = None) -> Grant:
    """Take the token from `secret` or the Authorization header. Never from a cookie, since an upload may be a GET."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if not secret and scheme.lower() == "basic":
        with suppress(ValueError):
            secret = base64.b64decode(credentials).decode().rpartition(":")[2]
    elif not secret:  # `Bearer TOKEN`, or InfluxDB's `Token TOKEN` and `Token USER:TOKEN`
        secret = credentials.rpartition(":")[2]
    grant = authenticate(request, secret)
    if "ingest" not in grant.scopes:
        raise ForbiddenError("the token lacks the scope 'ingest'")
    get_backend(request).buckets.consume(FARM_UPLOAD_RATE if grant.only_farm else FLEET_UPLOAD_RATE, grant.name)
    return grant


def _require_farm(grant: Grant, farm: str) -> None:
    if not grant.covers_farm(farm):
        raise ForbiddenError(f"the token does not cover the farm {farm!r:.200}")


async def _publish_upload(request: Request, grant: Grant, protocol: str, upload: DecodedUpload) -> None:
    """Publish nothing if any farm is forbidden. Otherwise publish the valid part, and then raise for any error."""
    for farm in {message.farm for message in upload.messages}:
        _require_farm(grant, farm)
    if grant.farms and upload.runs - {LIVE}:
        raise ForbiddenError('an observation with a "run" needs a token for all farms')
    times_s, now_s, notices = request.app.state.ingest.catalog_times_s, time.monotonic(), {}
    while times_s and now_s - next(iter(times_s.values())) > CATALOG_INTERVAL_S:
        times_s.popitem(last=False)
    for farm, sensors in upload.implied_sensors.items():
        if (key := (farm, grant.name, *(sensor.name for sensor in sensors))) not in times_s:
            flags = {"keeps_rules": True, "keeps_other_sensors": True, "keeps_existing_rows": True}
            notices[key] = farm, encode_notice(FarmCatalog(farm=farm, sensors=sensors, **flags))  # pyright: ignore
    observations = ((message.farm, message.payload) for message in upload.messages)
    await get_backend(request).kafka.publish([*notices.values(), *observations])
    times_s.update(dict.fromkeys(notices, now_s))
    request.app.state.metrics.record_upload(protocol, upload)
    if errors := upload.errors + upload.refusals:
        # Telegraf does not retry a batch whose error has the words "partial write".
        stored = format_count(upload.reading_count, "reading")
        raise HeadlandError(f"partial write, {stored} accepted: {format_errors(errors)}")


async def _decode_body(request: Request, decode_text: Callable[[str], DecodedUpload]) -> DecodedUpload:
    """Decode a large or compressed body in a thread, so that it does not delay other requests."""
    body, encoding = await request.body(), request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise HeadlandError("Content-Encoding must be gzip or identity")

    def decode_bytes() -> DecodedUpload:
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_UPLOAD_BYTES + 1) if encoding == "gzip" else body
            if len(data) > MAX_UPLOAD_BYTES:
                raise UploadTooLargeError(f"the body exceeds {MAX_UPLOAD_BYTES:,} bytes")
            text = data.decode("utf-8-sig")
        except OSError, EOFError, zlib.error:
            raise HeadlandError("the body is not valid gzip") from None
        except UnicodeError as error:
            raise HeadlandError(f"the body is not valid UTF-8: {error}") from None
        return decode_text(text)

    return await asyncio.to_thread(decode_bytes) if encoding == "gzip" or len(body) > MAX_BODY_BYTES else decode_bytes()


async def _read_station_fields(request: Request) -> dict[str, str]:
    """Merge the query and a form body, whatever its content type, with lowercase keys."""
    form = request.scope["query_string"] + (b"&" + await request.body() if request.method == "POST" else b"")
    # Faster than `parse_qsl`, since few values are escaped and no known key is.
    pairs = (pair.partition("=") for pair in form.decode(errors="replace").strip().split("&") if pair)
    return {key.lower(): unquote_plus(value) if "%" in value or "+" in value else value for key, _, value in pairs}


def _resolve_station(grant: Grant, station_id: str) -> Station:
    """`station_id` is `FARM` or `FARM:STATION`. The farm may be omitted if the token covers only one."""
    is_farm = ":" not in station_id or station_id in (grant.farms or ())
    farm, _, name = (station_id, "", "") if is_farm else station_id.rpartition(":")
    if not (farm := farm or grant.only_farm):
        raise HeadlandError("the token covers several farms, so the upload must name its farm")
    _require_farm(grant, farm)
    return Station(farm, name or DEFAULT_STATION, grant.latitude, grant.longitude, grant.timezone)


@router.get("/weatherstation/updateweatherstation.php", response_class=PlainTextResponse)
@router.post("/weatherstation/updateweatherstation.php", include_in_schema=False)
async def receive_wunderground(request: Request) -> Response:
    """The Weather Underground protocol. `ID` is `FARM` or `FARM:STATION`, and `PASSWORD` is the token."""
    fields = await _read_station_fields(request)
    grant = _authorize(request, fields.get("password"))
    upload = decode_wunderground(fields, _resolve_station(grant, fields.get("id", "")), time.time())
    await _publish_upload(request, grant, "wunderground", upload)
    return PlainTextResponse("success\n")


@router.post("/ecowitt/{token_and_station:path}", response_class=PlainTextResponse)
async def receive_ecowitt(request: Request) -> Response:
    """The Ecowitt protocol, at `/ecowitt/TOKEN`, `/ecowitt/TOKEN/FARM` or `/ecowitt/TOKEN/FARM:STATION`."""
    secret, _, station_id = request.path_params["token_and_station"].removesuffix("/").partition("/")
    grant = _authorize(request, secret)
    upload = decode_ecowitt(await _read_station_fields(request), _resolve_station(grant, station_id), time.time())
    await _publish_upload(request, grant, "ecowitt", upload)
    return PlainTextResponse("success\n")


@router.post("/api/v1/observations", max_body_size=MAX_UPLOAD_BYTES)
async def receive_observations(request: Request) -> Response:
    """One JSON observation, an array of them, or one to a line. Or Telegraf's JSON, for which `farm` is the default."""
    grant = _authorize(request)
    farm = request.query_params.get("farm") or grant.only_farm
    upload = await _decode_body(request, lambda text: decode_documents(parse_documents(text), farm, time.time()))
    await _publish_upload(request, grant, "json", upload)
    return JSONResponse({"observations": len(upload.messages), "readings": upload.reading_count})


@router.post("/write", status_code=HTTPStatus.NO_CONTENT, max_body_size=MAX_UPLOAD_BYTES)
@router.post("/api/v2/write", status_code=HTTPStatus.NO_CONTENT, max_body_size=MAX_UPLOAD_BYTES)
async def receive_lines(request: Request) -> Response:
    """InfluxDB line protocol. The farm is the tag `farm`, or else the token's only farm, or else `db` or `bucket`."""
    grant = _authorize(request, (query := request.query_params).get("p"))
    farm, precision = grant.only_farm or query.get("db") or query.get("bucket"), query.get("precision") or "ns"
    upload = await _decode_body(request, lambda text: decode_lines(text, precision, farm, time.time()))
    await _publish_upload(request, grant, "line", upload)
    return Response(status_code=HTTPStatus.NO_CONTENT)


@router.api_route("/ping", methods=["GET", "HEAD"], include_in_schema=False)
async def answer_ping(request: Request) -> Response:
    """Some InfluxDB clients call this before they write."""
    _authorize(request, request.query_params.get("p"))
    return Response(status_code=HTTPStatus.NO_CONTENT, headers={"X-Influxdb-Version": "1.8"})


@router.post("/webhooks/chirpstack", max_body_size=MAX_UPLOAD_BYTES)
@router.post("/webhooks/things-stack", max_body_size=MAX_UPLOAD_BYTES)
async def receive_uplink(request: Request) -> Response:
    """A LoRaWAN event as JSON. `farm` in the query is for a device that the service's catalog does not list."""
    grant = _authorize(request)
    farm, body = request.query_params.get("farm") or grant.only_farm, await request.body()
    try:
        upload = request.app.state.ingest.webhooks.decode_event(body, farm, time.time())
        await _publish_upload(request, grant, "lorawan", upload)
    except HeadlandError as error:
        if get_http_status(error) == HTTPStatus.BAD_REQUEST:  # a network server does not retry the request
            reason, key = f"webhook of token {grant.name!r}: {error}", SCOPED_UPLINK_KEY if grant.farms else UPLINK_KEY
            letter = DeadLetter(build_uplink_source(body), to_datetime(time.time()), reason, key, body)
            await get_backend(request).kafka.publish_dead_letter(letter)
        raise
    return JSONResponse({"observations": len(upload.messages), "readings": upload.reading_count})
