"""A fleet's radio network: it takes readings by tick, and returns observations in arrival order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ....pipeline.catalog import Catalog, Sensor
from ....pipeline.model.records import TIME
from ....pipeline.model.times import HOUR_S
from ....pipeline.structs import Records, to_dtype
from ..prng import derive_keys, sample_uniform, split_keys
from .exchange import step_network
from .gateway import Rows, decode_deliveries
from .layout import NodePlan, get_resolution, plan_nodes
from .records import ALL_NODES, NEVER_S, Counters, Delivery, Link, Node, Outbox, Radio, RadioEvent, Sample, Session
from .settings import RadioSettings

_DELIVERY = to_dtype(Delivery)
DRAIN_TIMEOUT_S = HOUR_S  # time for nodes to drain their buffers after the last scheduled report


class Network:
    """Every farm in `catalog` must have the same sensors. The output does not depend on batch boundaries."""

    def __init__(self, settings: RadioSettings, catalog: Catalog, seed: int, start_s: float, tick_s: float) -> None:
        sensors = next(iter(catalog.values()))
        self._settings, self._start_ms, self._tick_s, self._now_s = settings, round(start_s * 1000), round(tick_s), 0
        self._plans = plan_nodes(settings, sensors, tick_s)
        self._farms, self._sensors = pl.Series(list(catalog)), pl.Series([sensor.name for sensor in sensors])
        self._radio = _build_radio(settings, self._plans, sensors, derive_keys(seed, catalog))
        sensor_count = max(len(plan.sensor_indices) for plan in self._plans)
        self._in_flight = np.empty(0, _DELIVERY), np.empty((0, sensor_count), np.int32)

    def send_readings(self, readings: np.ndarray, run: str) -> pl.DataFrame:
        """Transmit `readings[tick, farm, sensor]` (NaN if missing), and return what arrives before the next tick."""
        by_tick = readings.reshape(-1, len(self._radio.columns))
        end_s = self._now_s + len(by_tick) * self._tick_s
        return self._advance(by_tick, end_s, end_s, run)

    def finish(self, run: str) -> pl.DataFrame:
        """Drain the buffers, and return the observations that arrive after the last tick."""
        end_s = self._now_s + round(self._settings.report_every_s + DRAIN_TIMEOUT_S)
        return self._advance(np.empty((0, len(self._radio.columns))), end_s, NEVER_S, run)

    def get_statistics(self) -> dict[str, Any]:
        """Return the reading and frame counters: totals, and per node name under `nodes`."""
        counters = self._radio.counters
        by_plan = counters[:].reshape(len(self._farms), -1).T
        nodes = {plan.name: _sum_counters(records) for plan, records in zip(self._plans, by_plan, strict=True)}
        return _sum_counters(counters) | {"nodes": nodes}

    def count_undelivered(self) -> dict[str, int]:
        """Return the count of undelivered readings for each farm that has any."""
        counters = self._radio.counters
        counts = (counters["readings"] - counters["delivered"]).reshape(len(self._farms), -1).sum(axis=1).tolist()
        return {farm: count for farm, count in zip(self._farms, counts, strict=True) if count}

    def _advance(self, readings: np.ndarray, end_s: int, arrived_by_s: int, run: str) -> pl.DataFrame:
        nodes, (pending, pending_counts) = self._radio.nodes, self._in_flight
        capacity = len(pending) + int((nodes["head"] - nodes["tail"]).sum()) + len(readings) * len(nodes)
        deliveries, counts = np.empty(capacity, _DELIVERY), np.empty((capacity, pending_counts.shape[1]), np.int32)
        deliveries[: len(pending)], counts[: len(pending)] = pending, pending_counts
        outbox = Outbox(deliveries, counts, np.array([len(pending)]))
        step_network(self._radio, readings, self._now_s, self._tick_s, end_s, outbox)
        self._now_s = end_s
        deliveries = deliveries[: outbox.size[0]]
        order = np.argsort(deliveries["arrival_s"] * len(nodes) + deliveries["node"], kind="stable")
        arrived, not_arrived = np.split(order, [np.count_nonzero(deliveries["arrival_s"] < arrived_by_s)])
        self._in_flight = deliveries[not_arrived], counts[not_arrived]
        return self._build_observations(outbox, arrived, run)

    def _build_observations(self, outbox: Outbox, order: np.ndarray, run: str) -> pl.DataFrame:
        rows = Rows(*(np.empty(len(order) * outbox.counts.shape[1], dtype) for dtype in ("u4", "i8", "u4", "f8")))
        count = decode_deliveries(self._radio, outbox, order, rows)
        columns = pl.Series(rows.columns[:count])
        return pl.select(
            message=pl.Series(rows.messages[:count]),
            run=pl.repeat(run, count),
            farm=self._farms.gather(columns // len(self._sensors)),
            time=pl.Series(rows.times_ms[:count] + self._start_ms).cast(TIME),
            sensor=self._sensors.gather(columns % len(self._sensors)),
            value=pl.Series(rows.values[:count]),
        )


def _sum_counters(counters: Records[Counters]) -> dict[str, Any]:
    totals = {name: counters[name].sum().item() for name in Counters.__annotations__}
    accounted = sum(totals[name] for name in ("delivered", "evicted", "lost_in_reboots", "lost_on_air"))
    return totals | {
        "still_buffered": totals["readings"] - accounted,
        "longest_wait_s": counters["longest_wait_s"].max().item(),
        "airtime_s": round(totals["airtime_s"], 3),
    }


def _build_radio(
    settings: RadioSettings, plans: list[NodePlan], sensors: Sequence[Sensor], farm_keys: np.ndarray
) -> Radio:
    links = np.zeros((len(farm_keys), len(plans)), to_dtype(Link))
    links["key"] = np.column_stack([split_keys(farm_keys, f"link {plan.name}") for plan in plans])
    links["plan_index"], links["loss"] = range(len(plans)), [plan.loss for plan in plans]
    links[["lost_acks", "duplicates", "delay_s"]] = settings.lost_acks, settings.duplicates, settings.delay_s
    nodes = _build_nodes(settings, plans, links["key"])
    sessions = np.zeros(len(nodes), to_dtype(Session))
    sessions["newest_ms"] = -NEVER_S
    sensor_indices = [index for plan in plans for index in plan.sensor_indices]
    frame_sizes = range(max(plan.samples_per_frame for plan in plans) + 1)
    by_name = {None: ALL_NODES} | {plan.name: index for index, plan in enumerate(plans)}
    outages = [(round(item.at_s), round(item.at_s + item.lasts_s), by_name[item.node]) for item in settings.outages]
    reboots = sorted((round(item.at_s), round(item.at_s), by_name[item.node]) for item in settings.reboots)
    return Radio(
        nodes=nodes,
        links=links.ravel(),
        sessions=sessions,
        counters=np.zeros(len(nodes), to_dtype(Counters)),
        samples=np.zeros(nodes["capacity"].sum(), to_dtype(Sample)),
        counts=np.zeros((nodes["capacity"] * nodes["sensor_count"]).sum(), np.int32),
        columns=np.add.outer(len(sensors) * np.arange(len(farm_keys)), sensor_indices).ravel(),
        resolutions=np.tile([get_resolution(sensors[index]) for index in sensor_indices], len(farm_keys)),
        airtimes_s=np.array([[plan.compute_airtime_s(size) for size in frame_sizes] for plan in plans]),
        outages=np.array(outages, to_dtype(RadioEvent)),
        reboots=np.array(reboots, to_dtype(RadioEvent)),
    )


def _build_nodes(settings: RadioSettings, plans: list[NodePlan], keys: np.ndarray) -> np.ndarray:
    nodes = np.zeros(keys.shape, to_dtype(Node))
    nodes["sensor_count"] = [len(plan.sensor_indices) for plan in plans]
    nodes["capacity"] = [plan.buffer for plan in plans]
    nodes["samples_per_frame"] = [plan.samples_per_frame for plan in plans]
    nodes["confirmed"], nodes["ages_at_sampling"] = settings.confirmed, settings.ages_at_sampling
    nodes["clock_zero_s"], nodes["clock_rate"] = settings.clock_error_h * HOUR_S, 1 + settings.clock_drift_ppm / 1e6
    nodes["report_every_s"] = round(settings.report_every_s)
    nodes["phase_s"] = nodes["report_every_s"] * sample_uniform(split_keys(keys, "phase"), np.zeros(1, np.int64))
    nodes["next_send_s"] = nodes["phase_s"]
    nodes = nodes.ravel()
    widths, lengths = nodes["sensor_count"], nodes["capacity"]
    for name, sizes in (("first_sensor", widths), ("first_sample", lengths), ("first_count", widths * lengths)):
        nodes[name] = sizes.cumsum() - sizes
    return nodes
