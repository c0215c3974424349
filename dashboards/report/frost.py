"""The report's frost summary, its table of seasons, and the charts of selected nights."""

from collections import Counter
from dataclasses import dataclass

import polars as pl
from markupsafe import Markup

from ...pipeline.model.quantities import Quantity
from ...pipeline.model.records import FROST_CHECKS, TIME
from ...pipeline.model.times import DAY_S, HOUR_S, format_duration, to_datetime
from ...pipeline.results.frost_nights import DAWN_AFTER_NOON_S, DEFAULT_THRESHOLD_C, find_frost_nights
from ...pipeline.results.reader import ResultsReader, to_epoch_s
from ...pipeline.text import format_count, format_list, format_sentence
from ..common.chart import Chart, make_bars, make_level, make_line, make_plain_line, make_spans
from ..common.templating import render_template
from ..common.trace import encode_trace, slice_trace
from .formatter import ReportFormatter, SectionSummary, SummaryItem
from .seasons import compute_nightly_minima, infer_is_southern, iter_seasons, to_dawn_date
from .store import SensorKey, TraceStore

MAX_SEASON_FARMS = 20
MAX_NIGHTS = 6
MAX_OPEN_FINDINGS = 3
_IS_LONG_FREEZE = pl.col("lead_s") > DAY_S  # such a lead time does not measure the forecast
# Each outcome's and each check's tone and label, in order of priority.
_OUTCOMES = {
    "pending": ("cold", "Warning stands"),
    "missed": ("bad", "Not warned"),
    "late": ("bad", "Warned late"),
    "warned": ("good", "Warned"),
    "false": ("warning", "False alarm"),
    "opening": ("muted", "Under way at the start"),
}
_CHECKS = {"frost": ("bad", "Warning"), "frost_unknown": ("warning", "Cannot tell"), "frost_watch": ("cold", "Watch")}


@dataclass(frozen=True)
class Night:
    farm: str
    noon_s: int
    sensor: str
    began_s: float | None
    minimum_c: float | None
    lead_s: float | None
    outcome: str


class FrostSection:
    """`keys` are the traces that `render` needs."""

    def __init__(self, results: ResultsReader, is_daily: bool) -> None:
        self._results, self._formatter, self._is_daily = results, ReportFormatter(results), is_daily
        self._nights = find_frost_nights(results).clear() if is_daily else find_frost_nights(results)
        # Select round-robin over the outcomes, latest night first and long freezes last.
        ranked = self._nights.sort(_IS_LONG_FREEZE.fill_null(False), -pl.col("noon_s"), "minimum_c", "farm")
        ranked = ranked.sort(pl.int_range(pl.len()).over("outcome"), pl.col("outcome").cast(pl.Enum(list(_OUTCOMES))))
        self._charted = charted = [Night(**row) for row in ranked.head(MAX_NIGHTS).sort("noon_s", "farm").to_dicts()]
        self._items = [self._make_item(night, f"night-{index}") for index, night in enumerate(charted)]
        self._frosts = self._nights.drop_nulls("minimum_c")
        coldest_farms = self._frosts.sort("minimum_c", "farm")["farm"].unique(maintain_order=True)
        self._season_farms = sorted(coldest_farms.head(MAX_SEASON_FARMS))
        self.keys = [(night.farm, night.sensor) for night in charted]
        self.keys += (key for farm in self._season_farms for key in self._list_thermometers(farm))

    def summarize(self) -> SectionSummary:
        sensors = (sensor for farm in self._results.catalog.values() for sensor in farm)
        if not any(sensor.quantity is Quantity.AIR_TEMPERATURE for sensor in sensors):
            return SectionSummary("muted", "Frost is not watched", "No sensor measures the air.")
        if self._is_daily:
            details = "Warnings need hourly readings, and each row is a day."
            return SectionSummary("muted", "Frost is not watched", details)
        counts = Counter(dict(self._nights["outcome"].value_counts().iter_rows()))
        if frost_count := counts["warned"] + counts["late"] + counts["missed"]:
            headline = f"{counts['warned']:,} of {format_count(frost_count, 'frost')} warned ahead"
        else:
            headline = "No frost to warn of" if counts["opening"] else "No frost seen"
        tone = "cold" if counts["warned"] == frost_count else "warning" if counts["warned"] else "bad"
        open_items, omitted_open_count = self._list_open_findings()
        omitted = [f"{omitted_open_count:,} more still open"] if omitted_open_count else []
        if omitted_night_count := self._nights.height - len(self._items):
            omitted.append(format_count(omitted_night_count, "more night"))
        omitted_note = f"And {', and '.join(omitted)}." if omitted else ""
        items = [*open_items, *self._items]
        return SectionSummary(tone, headline, self._describe_outcomes(counts), items, omitted_note)

    def render(self, readings: TraceStore, truth: TraceStore) -> Markup:
        if not self._charted:
            return Markup()
        night_filters = (
            (pl.col("farm") == night.farm)
            & (pl.col("sensor") == night.sensor)
            & (pl.col("time") >= pl.lit(to_datetime(night.noon_s), TIME))
            & (pl.col("time") <= pl.lit(to_datetime(night.noon_s + DAWN_AFTER_NOON_S), TIME))
            for night in self._charted
        )
        outlook = self._results.outlook.filter(pl.any_horizontal(night_filters))
        outlook = outlook.with_columns(time_s=to_epoch_s("time")).collect(engine="streaming").sort("time_s")
        cards = [
            (night.sensor, item, self._render_charts(night, readings, truth, outlook))
            for night, item in zip(self._charted, self._items, strict=True)
        ]
        seasons = self._tabulate_seasons(readings if self._results.truth is None else truth)
        return render_template("report/frost.html", cards=cards, total=self._nights.height, **seasons)

    def _list_thermometers(self, farm: str) -> list[SensorKey]:
        sensors = self._results.catalog[farm]
        return [(farm, sensor.name) for sensor in sensors if sensor.quantity is Quantity.AIR_TEMPERATURE]

    def _tabulate_seasons(self, store: TraceStore) -> dict[str, object]:
        rows, unlocated_farms = [], []
        for farm in self._season_farms:
            timezone, keys = self._formatter.get_timezone(farm).key, self._list_thermometers(farm)
            nights = self._frosts.filter(farm=farm)
            minima = compute_nightly_minima(map(store.load, keys), nights["noon_s"][0], timezone)
            is_southern = infer_is_southern(self._results.catalog[farm], timezone, minima)
            unlocated_farms += [farm] * (is_southern is None)
            frost_days = nights.select(to_dawn_date(timezone))["day"].to_list()
            for season in iter_seasons(minima, frost_days, bool(is_southern)):
                name = self._formatter.format_name(farm, season.label)
                rows.append((name, season, self._format_temperatures(keys[0], season.lowest_c)))
        omitted_count = self._frosts["farm"].n_unique() - len(self._season_farms)
        return {"seasons": rows, "unlocated_farms": format_list(unlocated_farms), "omitted_farm_count": omitted_count}

    def _describe_outcomes(self, counts: Counter[str]) -> str:
        leads_s = self._nights.filter(~_IS_LONG_FREEZE)["lead_s"]
        sentences = []
        if isinstance(lead_s := leads_s.median(), float):
            sentences.append(f"The notice was {'typically ' if len(leads_s) > 1 else ''}{format_duration(lead_s)}.")
        long_freeze_count = self._nights.filter(_IS_LONG_FREEZE).height
        sentences += [
            long_freeze_count and f"For {long_freeze_count:,}, a warning had stood for over a day.",
            counts["late"] and f"{counts['late']:,} warned too late.",
            counts["missed"] and f"{counts['missed']:,} not warned at all.",
            f"{format_count(counts['false'], 'false alarm')}." if counts["false"] else "No false alarms.",
            counts["opening"] and "A frost under way at the start is not counted.",
        ]
        return " ".join(filter(None, sentences))

    def _list_open_findings(self) -> tuple[list[SummaryItem], int]:
        """Return up to `MAX_OPEN_FINDINGS` frost findings that are still open, and the number omitted."""
        findings = self._results.findings.filter("is_open", pl.col("check").is_in(FROST_CHECKS))
        findings = findings.sort(pl.col("check").cast(pl.Enum(list(_CHECKS))), -pl.col("opened_s"), "farm", "sensor")
        items = []
        for finding in findings.head(MAX_OPEN_FINDINGS).to_dicts():
            name = self._formatter.format_name(finding["farm"], finding["sensor"])
            (tone, label), message = _CHECKS[finding["check"]], self._formatter.format_message(finding)
            items.append(SummaryItem(name, tone, f"{label}, still open", format_sentence(message)))
        return items, findings.height - len(items)

    def _make_item(self, night: Night, anchor: str) -> SummaryItem:
        tone, label = _OUTCOMES[night.outcome]
        if night.lead_s is not None:
            label += f" {format_duration(night.lead_s)} ahead"
        name = f"Night of {self._formatter.format_date(night.farm, night.noon_s)}"
        return SummaryItem(self._formatter.format_name(night.farm, name), tone, label, self._describe(night), anchor)

    def _describe(self, night: Night) -> str:
        if night.began_s is None or night.minimum_c is None:
            return "The record ends before the night does." if night.outcome == "pending" else "No frost followed."
        minimum = self._format_temperatures((night.farm, night.sensor), night.minimum_c)
        return f"Frost from {self._formatter.format_time(night.farm, night.began_s)}, down to {minimum}."

    def _format_temperatures(self, key: SensorKey, value_c: float) -> str:
        """Format `value_c`, and repeat it in the logger's unit."""
        text, unit = _format_temperature(value_c, "°C"), self._formatter.get_unit(*key)
        return text if unit.is_standard else f"{text} ({_format_temperature(unit.convert(value_c), unit.label)})"

    def _render_charts(self, night: Night, readings: TraceStore, truth: TraceStore, outlook: pl.DataFrame) -> Markup:
        key = farm, sensor = night.farm, night.sensor
        limits_s = first_s, last_s = night.noon_s, night.noon_s + DAY_S
        outlook = outlook.filter(pl.col("time_s").is_between(*limits_s, "left"), farm=farm, sensor=sensor)
        unit, timezone = self._formatter.get_unit(*key), self._formatter.get_timezone(farm).key
        air, true_air = (unit.convert_trace(slice_trace(store.load(key), *limits_s)) for store in (readings, truth))
        threshold = unit.convert(max(outlook["threshold_c"], default=DEFAULT_THRESHOLD_C))
        layers = []
        for check in ("frost_unknown", "frost_watch", "frost"):
            overlaps = (pl.col("opened_s") <= last_s) & (pl.col("closed_s") >= first_s)
            findings = self._results.findings.filter(overlaps, farm=farm, check=check)
            closed_s = findings["closed_s"].clip(None, self._results.last_s)
            layers.append(make_spans(findings["opened_s"], closed_s, check, _CHECKS[check][1]))
        predicted = unit.convert(outlook["predicted_minimum_c"])
        layers += [
            make_level(threshold, f"Threshold, {threshold:g} {unit.label}"),
            make_line(encode_trace(true_air), "truth", "True air"),
            make_plain_line(outlook["time_s"], predicted, "predicted", "Predicted low"),
            make_line(encode_trace(air), "reading", "Air"),
        ]
        chart = Chart("The night's air temperature and its warnings", layers, limits_s, unit.label, timezone)
        if outlook.is_empty():
            return chart.render()
        bars = make_bars(outlook["time_s"], outlook["chance"] * 100, "predicted", "Chance of frost", 0.7 * HOUR_S)
        description = "The chance of frost, by the hour"
        chance_chart = Chart(description, [bars], limits_s, "%", timezone, y_range=(0, 100), size="compact")
        return chart.render() + chance_chart.render()


def _format_temperature(value: float, unit: str) -> str:
    return f"{value:z.1f}\N{NO-BREAK SPACE}{unit}".replace("-", "−")
