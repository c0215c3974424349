"""The siting drill: a control farm, and an identical one with five probes moved, pulled or swapped without notice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import polars as pl

from ...dashboards.common.chart import Chart, make_plain_line, make_spans
from ...pipeline.model.records import CONDITION_CHECKS, Finding
from ...pipeline.model.times import DAY_S
from ...pipeline.notices import Rule
from ...pipeline.text import align_columns
from ..assess import Advance, Outcome, collect_outcome
from ..evaluation.scorecard import format_delay
from ..scenario import Scenario
from ..simulation import Simulation
from .report import write_report_page

RUN = "drill-siting"
EARLIEST_START, START_RANGE_DAYS = datetime(2026, 5, 1, tzinfo=UTC), 120
ONSET_S, DURATION_S = 14.625 * DAY_S, 22 * DAY_S  # the onset is at 09:00 local solar time
SCENARIO = {"name": RUN, "description": "", "plant": "farm", "settings": {"layout": "reference"}, "tick": "15min"}
CHART_BEFORE_ONSET_S = 4 * DAY_S
MIN_RECALL = 0.9
HEADINGS = ("probe", "what happened", "caught", "delay", "seems moved", "other checks", "false", "bar")


class ProbeFault(NamedTuple):
    sensor: str  # the probe's sensor on which the fault is most visible
    description: str
    spec: dict[str, Any] | None  # its keys under a scenario's `faults`; None if another entry injects it


PROBE_FAULTS = (
    ProbeFault("bed1.temp.a", "moved from 10 to 20 cm", {"kind": "moved", "size": 0.1}),
    ProbeFault("bed6.temp.c", "moved from 30 to 10 cm", {"kind": "moved", "size": -0.2}),
    ProbeFault("bed3.temp.b", "pulled from 10 cm", {"kind": "pulled"}),
    ProbeFault("bed4.vwc.a", "swapped with bed5.a, also at 10 cm", {"kind": "swapped", "with": "bed5.vwc.a"}),
    ProbeFault("bed5.vwc.a", "swapped with bed4.a", None),
)


@dataclass
class ProbeScore:
    probe: str
    description: str
    trial_count: int
    delays_s: list[float] = field(default_factory=list)  # of the trials in which `siting` detected the fault
    depth_changes_m: list[float] = field(default_factory=list)  # as estimated; positive is deeper
    other_detection_count: int = 0  # trials in which another check detected the fault
    false_findings: list[Finding] = field(default_factory=list)
    is_control: bool = False

    @property
    def median_delay_s(self) -> float | None:
        return median(self.delays_s) if self.delays_s else None

    @property
    def holds(self) -> bool:
        return not self.false_findings and (self.is_control or len(self.delays_s) >= MIN_RECALL * self.trial_count)

    def to_dict(self) -> dict[str, Any]:
        return {
            "probe": self.probe,
            "what_happened": self.description,
            "trials": self.trial_count,
            "caught": None if self.is_control else len(self.delays_s),
            "median_delay_s": self.median_delay_s,
            "seems_deeper_m": round(median(self.depth_changes_m), 3) if self.depth_changes_m else None,
            "caught_by_other_checks": None if self.is_control else self.other_detection_count,
            "false_findings": [finding.to_dict() for finding in self.false_findings],
            "holds": self.holds,
        }

    def format_cells(self) -> tuple[str, ...]:
        change_m = median(self.depth_changes_m) if self.depth_changes_m else 0.0
        return (
            self.probe,
            self.description,
            "-" if self.is_control else f"{len(self.delays_s)} of {self.trial_count}",
            format_delay(self.median_delay_s),
            f"{100 * abs(change_m):.0f} cm {'down' if change_m > 0 else 'up'}" if change_m else "-",
            "-" if self.is_control else f"{self.other_detection_count} of {self.trial_count}",
            str(len(self.false_findings)),
            "held" if self.holds else "MISSED",
        )


class SitingDrill:
    def __init__(self, seeds: range, rules: Sequence[Rule] = (), advance: Advance = lambda _: None) -> None:
        self._rules = rules
        descriptions = {_get_probe_name(fault.sensor): fault.description for fault in PROBE_FAULTS}
        self._scores = {probe: ProbeScore(probe, text, len(seeds)) for probe, text in descriptions.items()}
        self._other_probes = ProbeScore("others", "left alone", len(seeds), is_control=True)
        self._control = ProbeScore("control", "a farm with nothing moved", len(seeds), is_control=True)
        self.rows = [*self._scores.values(), self._other_probes, self._control]
        for seed in reversed(seeds):
            self._first_trial = self._run_trial(seed)
            advance(1)

    @property
    def holds(self) -> bool:
        return all(row.holds for row in self.rows)

    def format_table(self) -> str:
        return "\n".join(align_columns([HEADINGS, *(row.format_cells() for row in self.rows)]))

    def write_report(self, output_directory: Path) -> Path:
        """Write the scores, and chart each faulty probe of the first trial against the control farm's."""
        cards = [(fault, *_render_probe(fault, *self._first_trial)) for fault in PROBE_FAULTS]
        rows = [row.format_cells() for row in self.rows]
        return write_report_page(output_directory, "siting_drill", headings=HEADINGS, rows=rows, cards=cards)

    def _run_trial(self, seed: int) -> tuple[Outcome, Outcome, float]:
        start = EARLIEST_START + timedelta(days=37 * seed % START_RANGE_DAYS)
        spec = SCENARIO | {"seed": seed, "start": start, "duration": f"{DURATION_S}s", "checks": self._rules}
        faults = [{"sensor": sensor, "at": f"{ONSET_S}s", **keys} for sensor, _, keys in PROBE_FAULTS if keys]
        scenarios = (Scenario.model_validate(spec | {"faults": entries}) for entries in ([], faults))
        control, faulty = (collect_outcome(Simulation(scenario).stream(RUN)) for scenario in scenarios)
        onset_s = start.timestamp() + ONSET_S
        self._control.false_findings += [finding for finding in control.findings if finding.check == "siting"]
        findings_by_probe: dict[str, list[Finding]] = {probe: [] for probe in self._scores}
        for finding in faulty.findings:
            if finding.check in CONDITION_CHECKS or finding in control.findings:
                continue
            if (probe := _get_probe_name(finding.sensor)) not in self._scores:
                self._other_probes.false_findings += [finding] if finding.check == "siting" else []
            elif finding.opened.timestamp() >= onset_s:
                findings_by_probe[probe].append(finding)
        for probe, findings in findings_by_probe.items():
            score, siting = self._scores[probe], [finding for finding in findings if finding.check == "siting"]
            if siting:
                score.delays_s.append(siting[0].opened.timestamp() - onset_s)
            score.depth_changes_m += [match.evidence["deeper_m"] for match in siting if "deeper_m" in match.evidence]
            score.other_detection_count += len(findings) > len(siting)
        return control, faulty, onset_s


def _get_probe_name(sensor: str) -> str:
    return sensor.replace(".vwc.", ".").replace(".temp.", ".")


def _render_probe(fault: ProbeFault, control: Outcome, faulty: Outcome, onset_s: float) -> tuple[str, list[Finding]]:
    """Return the chart of `fault.sensor` on both farms, and its siting findings."""
    first_s, last_s = onset_s - CHART_BEFORE_ONSET_S, onset_s - ONSET_S + DURATION_S
    time_s = pl.col("time").dt.epoch("s")
    expected, actual = (
        farm.readings.filter(time_s >= first_s, sensor=fault.sensor).select(time_s, "value").to_numpy().T
        for farm in (control, faulty)
    )
    findings = [finding for finding in faulty.findings if (finding.sensor, finding.check) == (fault.sensor, "siting")]
    closed_s = [finding.closed.timestamp() if finding.closed else last_s for finding in findings]
    layers = [
        make_spans([finding.opened.timestamp() for finding in findings], closed_s, "finding", "siting finding"),
        make_plain_line(expected[0], expected[1], "truth", "on the control farm"),
        make_plain_line(actual[0], actual[1], "reading", "as read"),
    ]
    unit = "°C" if ".temp." in fault.sensor else "m3/m3"
    return Chart(f"{fault.sensor}, {fault.description}", layers, (first_s, last_s), unit).render(), findings
