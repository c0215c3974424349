"""Assemble a worker from the detector engine and the alert jobs."""

import json
import logging
from contextlib import ExitStack
from functools import cache, partial

from ...detectors.engine import Engine
from ...pipeline.alerts.background import Job, run_in_background
from ...pipeline.alerts.heartbeat import Heartbeat
from ...pipeline.alerts.notifier import Notifier
from ...pipeline.catalog import Sensor
from ...pipeline.codecs.decode import decode_messages
from ...pipeline.config import Services
from ...pipeline.influx.sink import build_write_batch
from ...pipeline.model.quantities import Quantity
from ...pipeline.notices import FarmCatalog
from ...pipeline.worker.application import run_worker
from ..compiling import compile_in_parallel
from .alerts import open_routing_source

log = logging.getLogger(__name__)


def compile_kernels() -> None:
    """Run every kernel once, since JIT compilation inside the consumer group would block Kafka heartbeats."""
    sensors = tuple(Sensor(quantity.label, quantity, quantity.unit) for quantity in Quantity)
    readings = [{"sensor": sensor.name, "value": 0.3} for sensor in sensors]
    message = json.dumps({"farm": "any", "time": "2026-01-01T00:00:00Z", "readings": readings})
    with compile_in_parallel(cache(lambda: log.info("compiling, on the first start only"))):
        engine = Engine()
        engine.apply(FarmCatalog(farm="any", sensors=sensors))
        build_write_batch(engine.assess(decode_messages([message.encode()]).observations))


def serve_worker(services: Services) -> None:
    routing_source = open_routing_source(services)
    notifier = routing_source and Notifier(services, routing_source)
    jobs: list[Job] = [notifier.run] if notifier else []
    if url := services.heartbeat_url:
        jobs.append(Heartbeat(services, url.get_secret_value(), notifier.get_failure if notifier else lambda: None).run)
    with ExitStack() as exit_stack:

        def prepare_worker() -> None:
            compile_kernels()
            exit_stack.enter_context(run_in_background(jobs))

        run_worker(services, partial(Engine, defers_refreshes=True), warm_up=prepare_worker)
