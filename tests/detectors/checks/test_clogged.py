from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from fields import KONZA, Field, build_recorded_field, load_prairie, simulate_field
from series import get_flagged_mask, make_sensor, summarize_findings

from headland.producers.simulation.farm.settings import Bed, Climate

GAUGE = "station.rain"


@pytest.mark.parametrize("location", [KONZA, {}])
@pytest.mark.parametrize("missing", [(), ("air",)])
def test_real_clogged_gauge_is_detected_and_probes_are_not_reported(shared, location, missing):
    table = pl.read_csv(shared / "data/real-faults/kings_creek_10.csv.gz", try_parse_dates=True)
    table.columns = ["time", "rain", "air", "s.vwc.5", "s.temp.5", "s.vwc.20", "s.temp.20"]
    field = build_recorded_field(table.with_columns(pl.col("time").dt.replace_time_zone("UTC")), **location)
    [finding] = field.drop_columns(*missing).assess().findings
    assert (finding.sensor, finding.check) == ("rain", "clogged")
    assert date(2022, 6, 12) < finding.opened.date() < date(2022, 10, 1)
    assert date(2023, 3, 8) <= finding.closed.date() < date(2023, 3, 11)


@pytest.mark.parametrize("delays_h", [None, {GAUGE: 10}])
def test_finding_closes_when_gauge_measures_rain(delays_h):
    field = simulate_field(150, [Bed(name=f"bed{n}") for n in range(3)])
    is_clogged = field.mask_days(40, 110)
    result = field.with_values(GAUGE, np.where(is_clogged, 0.0, field.table[GAUGE])).assess(delays_h=delays_h)
    assert summarize_findings(result) == [(GAUGE, "clogged")]
    assert 110 <= field.to_day(result.findings[0].closed) < 130
    is_flagged = get_flagged_mask(result, GAUGE)
    assert is_flagged[is_clogged].mean() > 0.5 and not is_flagged[field.mask_days(0, 40)].any()


@pytest.mark.parametrize("bed_count", [1, 3])
@pytest.mark.parametrize("is_logged", [True, False])
def test_irrigation_without_rain_opens_no_finding(bed_count, is_logged):
    beds = [Bed(name=f"bed{n}", irrigation_mm=25, irrigation_logged=is_logged) for n in range(bed_count)]
    field = simulate_field(120, beds, climate=Climate(rain_mm_per_year=0))
    assert (np.diff(field.table["bed0.vwc.a"][::6]) > 0.03).sum() >= 5
    assert not field.assess().findings


def test_storms_and_thaws_open_no_finding_on_healthy_gauge(shared):
    for site in ("s01", "s05", "s09", "s13"):
        assert ("rain", "clogged") not in summarize_findings(load_prairie(shared, site).assess())


@pytest.mark.parametrize(("measured_count", "has_timer", "expected"), [(2, False, 1), (2, True, 0), (1, False, 0)])
def test_gauge_with_one_probe_is_clogged_at_fifth_missed_storm(measured_count, has_timer, expected):
    hours, start = np.arange(80 * 24), datetime(2026, 5, 1, tzinfo=UTC)
    event_hours = 24 * np.arange(5, 75, 8) + (6 if has_timer else np.arange(9) * 7 % 24)
    moisture = 0.2 + sum(0.06 * np.exp((hour - hours).clip(max=0) / 70) * (hours >= hour) for hour in event_hours)
    times = [start + timedelta(hours=int(hour)) for hour in hours]
    table = pl.DataFrame({"time": times, "rain": 15.0 * np.isin(hours, event_hours[:measured_count]), "vwc": moisture})
    field = Field(table, [make_sensor("rain", "rain"), make_sensor("vwc", "soil_moisture", depth_m=0.1)])
    findings = [finding for finding in field.assess().findings if finding.check == "clogged"]
    assert [finding.evidence["missed_soakings"] for finding in findings] == [5] * expected
