"""Simulates a scenario as a stream of catalogs, observations and forecasts."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from ..pipeline.catalog import Sensor
from ..pipeline.model.times import HOUR_S, format_duration, to_datetime
from ..pipeline.model.truth import TrueFault
from ..pipeline.notices import Notice
from ..producers.plants.plant import CONTROLLER, UPLINK, Columns, DefectPeriod, Loop
from ..producers.plants.publishing import iter_chunks
from ..producers.simulation.farm.fleet import Fleet, TickChunk
from ..producers.simulation.farm.forecasts import Forecaster
from ..producers.simulation.farm.record import WeatherRecord
from ..producers.simulation.farm.siting_faults import expand_fault
from ..producers.simulation.farm.world import TROUGH_SENSOR
from ..producers.simulation.faults import FLOAT_KINDS
from ..producers.simulation.radio.layout import plan_nodes
from ..producers.simulation.radio.network import Network
from .assess import build_catalog_notices
from .scenario import Scenario
from .scenario.consistency import require_runnable

MAX_TOLERATED_OUTAGE_S = 4 * HOUR_S  # a longer radio outage is a fault, which `silent` should detect


class Simulation:
    """A deterministic simulation of a scenario's main lane. Raises `HeadlandError` if the scenario is inconsistent."""

    def __init__(self, scenario: Scenario) -> None:
        require_runnable(scenario)
        self.scenario = scenario
        self.start_s = start_s = scenario.start.timestamp()
        self._fleet: Fleet | None = None
        self.weather_record: WeatherRecord | None = None
        self.catalog: dict[str, list[Sensor]]
        settings, tick_s = scenario.settings, scenario.tick_s
        if isinstance(scenario.plant_model, Loop):
            published = [signal for signal in scenario.plant_model.list_signals(settings) if signal.is_published]
            sensors = [signal.to_sensor(scenario.plant, tick_s) for signal in published]
            self.catalog = {farm: list(sensors) for farm in scenario.farms}
        else:
            if settings.weather:
                record = WeatherRecord(settings.weather, settings.latitude, settings.longitude, settings.timezone)
                self.weather_record = record.require_coverage(start_s, start_s + scenario.duration_s)
            self._fleet = Fleet(settings, scenario.seed, start_s, tick_s, self.weather_record)
            self.catalog = self._fleet.catalog
        self._radio = settings.radio if self._fleet else None
        self.network: Network | None = None  # set by each `stream` call if the farm has a radio
        faults = [
            planned.to_fault(farm, sensor, start_s, tick_s)
            for planned in scenario.faults
            for farm in ([planned.farm] if planned.farm else self.catalog)
            for sensor in self.catalog[farm]
            if sensor.name == (TROUGH_SENSOR if planned.kind in FLOAT_KINDS else planned.sensor)
        ]
        self.faults = [part for fault in faults for part in expand_fault(fault, self.catalog[fault.farm])]

    @property
    def true_faults(self) -> list[TrueFault]:
        return [*(fault.as_truth() for fault in self.faults), *self._iter_radio_faults()]

    @property
    def reading_count(self) -> int:
        """The number of readings, including those that a dead sensor does not send."""
        return self.scenario.tick_count * sum(map(len, self.catalog.values()))

    @cached_property
    def signals(self) -> dict[str, Columns]:
        """A closed loop's complete run, by family member. Empty for a farm, which is simulated in chunks."""
        plant = self.scenario.plant_model
        return {farm: self._run_loop(plant, farm) for farm in self.catalog} if isinstance(plant, Loop) else {}

    def stream(self, run: str, on_chunk: Callable[[TickChunk], None] | None = None) -> Iterator[Notice | pl.DataFrame]:
        """Yield the catalogs, then observations and forecasts in arrival order. `on_chunk` gets the ground truth."""
        yield from build_catalog_notices(self.catalog, self.scenario.checks, run)
        observations = self._iter_observations(run, on_chunk)
        if self._fleet and (forecast := self.scenario.settings.forecast):
            forecaster = Forecaster(forecast, self._fleet.weather_generator)
            yield from forecaster.merge_into(observations, self.start_s, list(self.catalog), run)
        else:
            yield from observations

    def iter_chunks(self) -> Iterator[TickChunk]:
        if self._fleet:
            chunks = self._fleet.iter_chunks(self.scenario.tick_count, self.faults)
        else:
            chunks = iter_chunks(self.signals, self.catalog, self.start_s, self.scenario.tick_s, self.faults)
        return map(self._mask_uplink_outages, chunks)

    def _iter_observations(self, run: str, on_chunk: Callable[[TickChunk], None] | None) -> Iterator[pl.DataFrame]:
        if self._radio:
            self.network = Network(self._radio, self.catalog, self.scenario.seed, self.start_s, self.scenario.tick_s)
        for chunk in self.iter_chunks():
            if on_chunk:
                on_chunk(chunk)
            yield self.network.send_readings(chunk.readings, run) if self.network else chunk.to_observations(run)
        if self.network:
            yield self.network.finish(run)

    def _iter_radio_faults(self) -> Iterator[TrueFault]:
        if not self._radio:
            return
        sensors = next(iter(self.catalog.values()))
        nodes = plan_nodes(self._radio, sensors, self.scenario.tick_s)
        for outage in self._radio.outages:
            if outage.lasts_s > MAX_TOLERATED_OUTAGE_S:
                onset_s = self.start_s + outage.at_s
                span = to_datetime(onset_s), to_datetime(onset_s + outage.lasts_s)
                message = f"is out of reach for {format_duration(outage.lasts_s)}"
                affected = (node for node in nodes if outage.node in (None, node.name))
                names = [sensors[index].name for node in affected for index in node.sensor_indices]
                yield from (TrueFault(farm, name, "outage", *span, message) for farm in self.catalog for name in names)

    def _run_loop(self, plant: Loop, farm: str) -> Columns:
        member, tick_s = self.scenario.build_member(farm), self.scenario.tick_s
        defects = [fault for fault in member.faults if fault.kind in plant.defects and fault.farm in (None, farm)]
        outages = [outage for outage in member.outages if outage.part != UPLINK]
        periods = [DefectPeriod(defect.kind, *defect.get_span_s(tick_s), defect.size or 1.0) for defect in defects]
        periods += [DefectPeriod(outage.part, *outage.get_span_s(tick_s)) for outage in outages]
        periods += [DefectPeriod(CONTROLLER, restart.at_s, restart.at_s) for restart in member.restarts]
        faults = [fault for fault in self.faults if fault.farm == farm]
        time_axis = self.start_s, tick_s, member.tick_count
        return plant.simulate(member.settings, member.seed, *time_axis, member.inputs, periods, faults)

    def _mask_uplink_outages(self, chunk: TickChunk) -> TickChunk:
        for outage in self.scenario.outages:
            if outage.part == UPLINK:
                onset_s, end_s = outage.get_span_s(self.scenario.tick_s)
                times_s = chunk.labels["time"].to_physical().to_numpy() / 1000 - self.start_s
                is_lost = (times_s >= onset_s) & (times_s < end_s)
                readings = np.where(is_lost, math.nan, chunk.readings)
                chunk = replace(chunk, readings=readings, faults=chunk.faults * ~is_lost)
        return chunk
