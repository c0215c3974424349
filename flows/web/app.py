"""The application factory."""

from http import HTTPStatus
from importlib import metadata

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...producers.uplinks.devices import Devices
from ..live.alerts import open_routing_source
from . import api, ingest
from .auth import CurrentSession, get_backend
from .backend import Backend
from .errors import ForbiddenError, describe_validation_error, get_error_headers, get_http_status
from .limits import MAX_BODY_BYTES
from .metrics import ServiceMetrics
from .middleware import RequestMiddleware
from .pages import account, actions, farms

_router = APIRouter()


def create_app(services: Services, devices: Devices | None = None) -> FastAPI:
    """`devices` maps the fields of LoRaWAN webhooks to sensors."""
    backend = Backend(services, open_routing_source(services))
    app = FastAPI(
        title="Headland",
        version=metadata.version("headland"),
        lifespan=lambda _: backend.connect(),
        openapi_url=None,  # its route needs no token, and its viewers load scripts from another host
        redirect_slashes=False,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},  # URLs hold secrets
        exception_handlers={HeadlandError: render_json_error, RequestValidationError: _render_validation_error},
    )
    app.state.backend, app.state.metrics = backend, ServiceMetrics(backend)
    app.state.ingest = ingest.IngestState(devices)
    app.add_middleware(RequestMiddleware, app.state.metrics, services.web_url)
    app.router.routes += ingest.router.routes  # first, and not nested, which saves a tenth of an upload's time
    for router in (api.router, account.router, farms.router, actions.router, _router):
        app.include_router(router)
    return app


async def render_json_error(_: Request, error: HeadlandError) -> Response:
    """InfluxDB's clients read `error` in version 1, and `message` in version 2."""
    body = {"error": (message := str(error).encode(errors="replace").decode()), "message": message}
    return JSONResponse(body, get_http_status(error), get_error_headers(error))


async def _render_validation_error(request: Request, error: RequestValidationError) -> Response:
    return await render_json_error(request, describe_validation_error(error))


@_router.get("/healthz", summary="200 while Kafka and InfluxDB answer, and otherwise 503. It needs no token")
async def check_health(request: Request) -> Response:
    health = get_backend(request).get_health()
    body = {"kafka": health.is_kafka_up, "influx": health.is_influx_up, "worker": health.worker_count > 0}
    return JSONResponse(body, HTTPStatus.OK if body["kafka"] and body["influx"] else HTTPStatus.SERVICE_UNAVAILABLE)


@_router.get("/metrics", summary="Prometheus metrics of the service and the workers", response_class=Response)
async def export_metrics(request: Request, session: CurrentSession) -> Response:
    session.require_scope("read")
    if session.grant.farms:
        raise ForbiddenError("metrics need a token for all farms")
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@_router.get("/openapi.json", include_in_schema=False)
async def get_openapi_document(request: Request, _: CurrentSession) -> Response:
    return JSONResponse(request.app.openapi())
