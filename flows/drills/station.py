"""The station drill: one fault at a time on a lone weather station and its bed, against the same farms with none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ...pipeline.model.records import Finding
from ...pipeline.model.times import DAY_S, HOUR_S, format_duration
from ...pipeline.model.truth import TrueFault
from ...pipeline.notices import Rule
from ...pipeline.text import align_columns
from ..assess import Advance, collect_outcome
from ..evaluation.scorecard import format_delay
from ..evaluation.scoring import FaultDetection, FaultScore, score_faults
from ..scenario import Scenario
from ..simulation import Simulation

RUN = "drill-station"
SPRING, SUMMER = "2026-02-15", "2026-06-10"  # the first has frosts after the onset, and the second needs irrigation
ONSET_S, DURATION_S = 21.75 * DAY_S, 67 * DAY_S  # the onset is at solar noon
MIN_RECALL = 0.8
SETTINGS = {
    "name": "station",
    "station": (
        *("air_temperature", "relative_humidity", "wind_speed", "wind_direction", "solar_radiation", "air_pressure"),
        *("rain", "battery_voltage"),
    ),
    "beds": ({"name": "bed", "probe_depths_m": (0.1,), "irrigation_mm": 20, "tension": True},),
}
AIR, RAIN, ANY_OFFSET = "station.air", "station.rain", ("inconsistent", "bias", "drift")


class StationCase(NamedTuple):
    name: str
    sensor: str
    fault: dict[str, Any]  # its other keys under a scenario's `faults`
    checks: tuple[str, ...]  # a finding of one of these on `sensor` is a detection
    deadline_h: float
    start: str = SUMMER
    is_rain_cumulative: bool = False

    @property
    def setup(self) -> tuple[str, bool]:
        """Identifies the control."""
        return self.start, self.is_rain_cumulative


CASES = (
    StationCase("stale-console", AIR, {"kind": "stale"}, ("stuck",), 2),
    StationCase("stale-frost-unknown", AIR, {"kind": "stale"}, ("frost_unknown",), 2, SPRING),
    StationCase("air-stuck", AIR, {"kind": "stuck"}, ("stuck",), 8),
    StationCase("air-noise", AIR, {"kind": "noise", "size": 2}, ("noise",), 24),
    StationCase("air-sentinel", AIR, {"kind": "rail", "size": -46.8}, ("range",), 0),
    StationCase("air-unsigned", AIR, {"kind": "unsigned", "size": 256}, ("range",), 21 * 24, SPRING),
    StationCase("air-floor", AIR, {"kind": "floor", "size": 0}, ("floor",), 21 * 24, SPRING),
    StationCase("wind-stalled", "station.wind", {"kind": "rail", "size": 0}, ("stuck",), 48),
    StationCase("vane-stuck", "station.vane", {"kind": "stuck"}, ("stuck",), 48),
    StationCase("pressure-step", "station.pressure", {"kind": "bias", "size": 10}, ANY_OFFSET, 72),
    StationCase("air-indoors", AIR, {"kind": "indoors"}, ANY_OFFSET, 3 * 24),
    StationCase("humidity-step", "station.rh", {"kind": "bias", "size": -25}, (*ANY_OFFSET, "range"), 10 * 24),
    StationCase("humidity-saturates", "station.rh", {"kind": "saturates", "size": 35}, ANY_OFFSET, 21 * 24),
    StationCase("solar-soiled", "station.solar", {"kind": "gain", "size": 0.6}, ANY_OFFSET, 21 * 24),
    StationCase("wind-bearing", "station.wind", {"kind": "gain", "size": 0.3}, ANY_OFFSET, 21 * 24),
    StationCase("air-sun-heated", AIR, {"kind": "sun_heated", "size": 10}, ANY_OFFSET, 21 * 24),
    StationCase("rain-phantom", RAIN, {"kind": "phantom", "size": 6}, ANY_OFFSET, 14 * 24),
    StationCase("rain-blocked", RAIN, {"kind": "rail", "size": 0}, (*ANY_OFFSET, "clogged"), 45 * 24),
    StationCase("rain-burst", RAIN, {"kind": "spike", "size": 305}, ("range",), 1),
    StationCase("rain-saturated", RAIN, {"kind": "rail", "size": 13107}, ("counter",), 4, is_rain_cumulative=True),
    StationCase("battery", "station.battery", {"kind": "drift", "size": -0.25}, ("battery",), 7 * 24),
    StationCase("tension-open", "bed.tension", {"kind": "rail", "size": 255}, ("stuck",), 6),
    StationCase("irrigation-dry", "bed.irrigation", {"kind": "no_flow"}, ("irrigation",), 30 * 24),
)


class CaseResult(NamedTuple):
    name: str
    deadline_s: float | None  # None for a control
    score: FaultScore

    @property
    def holds(self) -> bool:
        is_detected = self.deadline_s is None or (self.score.fault_recall or 0) >= MIN_RECALL
        return is_detected and not self.score.false_findings

    def to_dict(self) -> dict[str, Any]:
        score = self.score
        summary = {"case": self.name, "deadline_s": self.deadline_s, "fault_recall": score.fault_recall}
        return summary | {"median_delay_s": score.median_delay_s, "holds": self.holds} | score.to_dict()

    def format_cells(self) -> tuple[str, ...]:
        score = self.score
        return (
            self.name,
            f"{score.detected_count}/{len(score.detections)}" if score.detections else "-",
            "-" if self.deadline_s is None else format_duration(self.deadline_s),
            format_delay(score.median_delay_s),
            str(len(score.false_findings)),
            ", ".join(score.first_checks) or "-",
            "holds" if self.holds else "FAILS",
        )


@dataclass(frozen=True)
class StationDrill:
    trial_count: int = 10  # farms in the fleet
    seed: int = 1
    rules: Sequence[Rule] = ()
    advance: Advance = lambda _: None  # one step per case

    def run_cases(self, cases: Sequence[StationCase] = CASES) -> Iterator[CaseResult]:
        """Yield each case's result, and then the control's."""
        run_control = cache(lambda start, is_cumulative: self._run_fleet(start, is_cumulative, DURATION_S, [])[1])
        for case in cases:
            deadline_s = case.deadline_h * HOUR_S
            fault = {"sensor": case.sensor, "at": f"{ONSET_S}s", **case.fault}
            faults, findings = self._run_fleet(*case.setup, ONSET_S + deadline_s + HOUR_S, [fault])
            control_ids = {finding.id for finding in run_control(*case.setup)}
            findings = [finding for finding in findings if finding.id not in control_ids]
            detections = [_detect_fault(case, findings, fault) for fault in faults if fault.sensor == case.sensor]
            yield CaseResult(
                case.name, deadline_s, FaultScore(detections, score_faults(faults, findings).false_findings)
            )
            self.advance(1)
        findings = [finding for setup in sorted({case.setup for case in cases}) for finding in run_control(*setup)]
        yield CaseResult("control", None, score_faults([], findings))

    def _run_fleet(
        self, start: str, is_rain_cumulative: bool, duration_s: float, faults: list[Any]
    ) -> tuple[list[TrueFault], list[Finding]]:
        settings = SETTINGS | {"count": self.trial_count, "rain_cumulative": is_rain_cumulative}
        spec = {"name": RUN, "description": "", "plant": "farm", "settings": settings}
        spec |= {"seed": self.seed, "start": start, "duration": f"{duration_s}s", "tick": "30min"}
        simulation = Simulation(Scenario.model_validate(spec | {"faults": faults, "checks": self.rules}))
        return simulation.true_faults, collect_outcome(simulation.stream(RUN)).findings


def _detect_fault(case: StationCase, findings: Sequence[Finding], fault: TrueFault) -> FaultDetection:
    matches = [
        finding
        for finding in findings
        if (finding.farm, finding.sensor) == (fault.farm, fault.sensor) and finding.check in case.checks
        if 0 <= (finding.opened - fault.start).total_seconds() <= case.deadline_h * HOUR_S
    ]
    return FaultDetection(fault, matches)


def format_station_table(results: Sequence[CaseResult]) -> str:
    headings = ("case", "caught", "deadline", "delay", "false", "first check", "bar")
    return "\n".join(align_columns([headings, *(result.format_cells() for result in results)]))
