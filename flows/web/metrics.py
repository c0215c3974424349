"""Prometheus metrics of the service, and of the workers, which report through InfluxDB and listen on no port."""

from collections.abc import Iterator
from typing import override

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ...pipeline.mapping.upload import DecodedUpload
from .backend import Backend

_DURATION_BUCKETS_S = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)
# By field of `worker_health`: the metric's name after `headland_worker_`, and its help.
_WORKER_GAUGES = {
    "lag": ("lag_messages", "Messages after the worker's last checkpoint"),
    "farms": ("farms", "Farms assigned to the worker"),
    "readings_per_s": ("readings_per_second", "Readings stored, over the last report interval"),
}
_WORKER_COUNTERS = {
    "readings_total": ("readings", "Readings stored"),
    "dead_letters_total": ("dead_letters", "Messages rejected"),
    "refused_writes_total": ("refused_writes", "Writes of which InfluxDB rejected a line"),
    "write_s_total": ("write_seconds", "Time spent writing to InfluxDB"),
}


class ServiceMetrics:
    def __init__(self, backend: Backend) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_PipelineCollector(backend))
        self._requests = Counter("headland_http_requests", "Requests", ["route", "status"], registry=registry)
        self._durations = Histogram(
            "headland_http_request_seconds",
            "Time to respond",
            ["route"],
            registry=registry,
            buckets=_DURATION_BUCKETS_S,
        )
        description = "Fields of uploads: accepted (acknowledged by Kafka), ignored or rejected"
        self._readings = Counter("headland_ingest_readings", description, ["protocol", "outcome"], registry=registry)

    def record_upload(self, protocol: str, upload: DecodedUpload) -> None:
        rejected_count = len(upload.errors) + len(upload.refusals)
        counts = {"accepted": upload.reading_count, "ignored": upload.ignored_count, "rejected": rejected_count}
        for outcome, count in counts.items():
            if count:
                self._readings.labels(protocol, outcome).inc(count)

    def record_request(self, route: str, status: int, duration_s: float) -> None:
        self._requests.labels(route, status).inc()
        self._durations.labels(route).observe(duration_s)


class _PipelineCollector(Collector):
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    @override
    def collect(self) -> Iterator[Metric]:
        health, workers = self._backend.get_health(), self._backend.workers or []
        yield GaugeMetricFamily("headland_kafka_up", "Whether Kafka answers", health.is_kafka_up)
        yield GaugeMetricFamily("headland_influx_up", "Whether InfluxDB answers", health.is_influx_up)
        yield GaugeMetricFamily("headland_workers", "Workers that reported recently", health.worker_count)
        for family_type, specs in ((GaugeMetricFamily, _WORKER_GAUGES), (CounterMetricFamily, _WORKER_COUNTERS)):
            for field, (name, description) in specs.items():
                family = family_type(f"headland_worker_{name}", description, labels=["worker"])
                for worker in workers:
                    if worker.get(field) is not None:
                        family.add_metric([worker["worker"]], worker[field])
                yield family
        failing = GaugeMetricFamily("headland_alert_route_failing", "Whether its last send failed", labels=["route"])
        for name, route in self._backend.kafka.alerts.routes.items():
            failing.add_metric([name], bool(route.failing_since_s))
        yield failing
