from dataclasses import replace
from datetime import UTC, date, datetime
from functools import cache

import numpy as np
import polars as pl
import pytest
from fields import Field, simulate_field
from series import get_flagged_mask, make_sensor, select_detectors, summarize_findings

from headland.detectors import Alarm
from headland.detectors.checks.station.messages import WORDINGS, describe_fault
from headland.detectors.checks.station.tuning import QUANTITIES
from headland.pipeline.catalog import Sensor
from headland.producers.simulation.farm.settings import Climate

AIR, DEW, HUMIDITY, WIND, SOLAR, RAIN = (f"station.{name}" for name in ("air", "dew", "rh", "wind", "solar", "rain"))
DETECTORS = select_detectors("range", "station")
ONSET_DAY = 30


@cache
def simulate_station(tick_s=3600, seed=1, days=80, **settings):
    quantities = ["air_temperature", "dew_point", "relative_humidity", "wind_speed", "solar_radiation", "rain"]
    return simulate_field(days, [], tick_s, seed, station=quantities, **settings)


def assess_station(field, **options):
    return field.assess(detectors=DETECTORS, **options)


def inject_fault(field, name, distort, first_day=ONSET_DAY, end_day=np.inf):
    values = field.table[name].to_numpy()
    return field.with_values(name, np.where(field.mask_days(first_day, end_day), distort(values), values))


def move_indoors(values):
    return 18 + 0.1 * values


def add_phantom_tips(values):
    return values + 0.8 * (np.random.default_rng(0).random(len(values)) < 0.25)


@pytest.mark.parametrize(
    ("name", "distort", "symptom", "deadline_days"),
    [
        (AIR, move_indoors, "damped", 3),
        (AIR, lambda values: values + 8, "high", 3),
        (HUMIDITY, lambda values: values * 0.7, "low", 7),
        (HUMIDITY, lambda values: np.minimum(values + 35, 100), "high", 14),
        (SOLAR, lambda values: values * 0.6, "low", 14),
        (WIND, lambda values: np.maximum(0.5 * values - 0.7, 0), "low", 14),
        (RAIN, add_phantom_tips, "high", 12),
        (RAIN, np.zeros_like, "low", 45),
    ],
)
def test_fault_is_reported_on_its_own_sensor_only(name, distort, symptom, deadline_days):
    field = inject_fault(simulate_station(), name, distort)
    result = assess_station(field)
    assert summarize_findings(result) == [(name, "inconsistent")]
    [finding] = result.findings
    assert ONSET_DAY < field.to_day(finding.opened) < ONSET_DAY + deadline_days and finding.closed is None
    assert finding.evidence["symptom"] == symptom and finding.evidence["likely_cause"] and finding.evidence["action"]
    is_flagged = get_flagged_mask(result, name)
    assert is_flagged[field.mask_days(ONSET_DAY)].mean() > 0.7 and not is_flagged[field.mask_days(0, 15)].any()


@pytest.mark.parametrize("tick_s", [300, 3600, 3 * 3600])
@pytest.mark.parametrize(("name", "distort"), [(AIR, move_indoors), (SOLAR, lambda values: values * 0.55)])
def test_finding_closes_after_repair_at_any_interval(tick_s, name, distort):
    field = inject_fault(simulate_station(tick_s), name, distort, end_day=50)
    [finding] = assess_station(field).findings
    assert finding.sensor == name and ONSET_DAY < field.to_day(finding.opened) < 45
    assert 50 < field.to_day(finding.closed) < 60


@pytest.mark.parametrize("dropped", [(".rh",), (".rh", ".dew", ".wind", ".solar", ".rain")])
def test_indoor_thermometer_is_reported_with_few_sensors_little_history_and_no_coordinates(dropped):
    field = inject_fault(simulate_station(days=20), AIR, move_indoors, 10).drop_columns(*dropped)
    field = Field(field.table, [replace(sensor, latitude=None, longitude=None) for sensor in field.sensors])
    [finding] = assess_station(field).findings
    assert finding.sensor == AIR and 10 < field.to_day(finding.opened) < 14


def test_dew_point_is_checked_in_place_of_humidity():
    field = inject_fault(simulate_station(), DEW, lambda values: values - 8)
    assert summarize_findings(assess_station(field.drop_columns(".rh"))) == [(DEW, "inconsistent")]


def test_message_quotes_measured_values():
    field = inject_fault(simulate_station(), WIND, lambda values: 0.3 * values)
    [finding] = assess_station(field).findings
    healthy_m_s = field.table[WIND].to_numpy()[field.mask_days(0, ONSET_DAY)].mean()
    assert finding.evidence["usual"] == pytest.approx(healthy_m_s, rel=0.25)
    assert finding.evidence["recent"] < 0.6 * healthy_m_s
    assert f"daily mean of {finding.evidence['recent']} m/s" in finding.message


@pytest.mark.parametrize("channel", WORDINGS)
@pytest.mark.parametrize("symptom", range(5))
def test_every_symptom_has_a_description(channel, symptom):
    sensor = make_sensor("sensor", QUANTITIES[channel].label, latitude=40, longitude=0)
    description = describe_fault(Alarm("inconsistent", sensor, [sensor], 2e9, 1.9e9, (symptom, 0, 0, 0), (0.5,) * 8))
    assert description.message.startswith("has ") and description.evidence["action"].endswith(".")


def add_second_thermometer(field, values):
    sensor = replace(next(sensor for sensor in field.sensors if sensor.name == AIR), name="air2")
    return Field(field.table.with_columns(air2=values), [*field.sensors, sensor])


def test_one_of_two_thermometers_is_reported_but_not_a_change_in_both():
    healthy = simulate_station()
    faulty = inject_fault(healthy, AIR, lambda values: values + 8)
    assert summarize_findings(assess_station(add_second_thermometer(faulty, healthy.table[AIR]))) == [
        (AIR, "inconsistent")
    ]
    assert not assess_station(add_second_thermometer(faulty, faulty.table[AIR])).findings


def test_backlog_of_a_reference_changes_no_diagnosis():
    field = inject_fault(simulate_station(), HUMIDITY, lambda values: values * 0.7)
    assert summarize_findings(assess_station(field, delays_h={AIR: 10, RAIN: 5})) == [(HUMIDITY, "inconsistent")]


def test_caution_and_regulated_suppress_findings():
    field = inject_fault(simulate_station(), AIR, move_indoors)
    assert not assess_station(field, rules=[{"check": "inconsistent", "caution": 1e9}]).findings
    regulated = [replace(sensor, regulated=sensor.name == AIR) for sensor in field.sensors]
    assert not assess_station(Field(field.table, regulated)).findings


def test_indoor_thermometer_opens_frost_unknown():
    field = inject_fault(simulate_station(days=40), AIR, move_indoors)
    findings = field.assess(detectors=[*DETECTORS, *select_detectors("frost")]).findings
    opened = {finding.check: field.to_day(finding.opened) for finding in findings if finding.sensor == AIR}
    assert 0 <= opened["frost_unknown"] - opened["inconsistent"] < 0.5


@pytest.mark.parametrize(
    "settings", [{}, {"tunnel": ()}, {"climate": Climate(mean_c=24, daily_range_c=18, rain_mm_per_year=0)}]
)
@pytest.mark.parametrize("seed", [2, 3])
def test_healthy_simulated_year_opens_no_finding(seed, settings):
    settings = {name: value or {} for name, value in settings.items()}
    assert not summarize_findings(assess_station(simulate_field(365, [], seed=seed, **settings)))


def test_thermometer_that_was_always_indoors_opens_no_finding():
    assert not assess_station(inject_fault(simulate_station(), AIR, move_indoors, 0)).findings


def add_warming(field, warming_c, dew_change_c=0):
    """Change the temperature and the dew point, and the humidity with them."""
    humidity = field.table[HUMIDITY].to_numpy() * np.exp(0.06 * (dew_change_c - warming_c))
    return field.add_error(AIR, warming_c).with_values(HUMIDITY, humidity.clip(max=100).round())


def add_fog(field):
    density = np.interp(field.days, (40.3, 40.5, 43.6, 43.8), (0, 1, 1, 0))  # it forms at night and lifts by day
    night_c = np.interp(40.3, field.days, field.table[AIR])
    for name, level, fraction in ((AIR, night_c, 0.8), (HUMIDITY, 99, 1), (WIND, 0, 0.7), (SOLAR, 0, 0.8)):
        field = field.add_error(name, fraction * density * (level - field.table[name].to_numpy()))
    return field


def add_cold_front(field):
    change_c = np.interp(field.days, (40.8, 40.9, 41.2, 45), (0, -9, -13, 0))
    return add_warming(field, change_c, 0.8 * change_c).add_error(WIND, -0.4 * change_c)


def add_chinook(field):
    warming_c = np.interp(field.days, (40.3, 40.36, 42, 42.3), (0, 14, 14, 0))
    return add_warming(field, warming_c).add_error(WIND, 0.6 * warming_c)


def add_calm_week(field):
    return inject_fault(field, WIND, lambda values: 0.5 * values, 40, 47)


def add_wind_machine(field):
    is_running = field.mask_days(40, 44) & (np.abs(field.days % 1 - 0.38) < 0.1)
    return add_warming(field, 3.0 * is_running).add_error(WIND, 3.0 * is_running)


@pytest.mark.parametrize("add_weather", [add_fog, add_cold_front, add_chinook, add_calm_week, add_wind_machine])
def test_unusual_weather_opens_no_finding(add_weather):
    assert not summarize_findings(assess_station(add_weather(simulate_station().drop_columns(".dew"))))


def load_station(shared, site, start, end):
    catalog = pl.read_csv(shared / "exam/data/station_sensors.csv").filter(site=site)
    sensors = [Sensor(**row) for row in catalog.drop("site", "network").rename({"sensor": "name"}).to_dicts()]
    is_selected = pl.col("time").is_between(datetime(*start, tzinfo=UTC), datetime(*end, tzinfo=UTC))
    readings = pl.scan_parquet(shared / "exam/data/station_readings.parquet").filter(is_selected, site=site).collect()
    return Field(readings.pivot("sensor", index="time", values="value").sort("time"), sensors)


@pytest.mark.parametrize(
    ("site", "start", "end"),
    [
        pytest.param("uscrn_ca_stovepipe_wells_1_sw", (2025, 3, 1), (2025, 10, 1), id="desert summer"),
        pytest.param("txson_met_2", (2020, 10, 1), (2021, 2, 10), id="cold fronts"),
        pytest.param("monalisa_kaltern", (2013, 8, 1), (2014, 3, 1), id="calm and humid valley winter"),
    ],
)
def test_real_weather_opens_no_finding(shared, site, start, end):
    findings = assess_station(load_station(shared, site, start, end)).findings
    assert [finding for finding in findings if finding.check != "range"] == []


def test_real_failed_hygrometer_is_reported_and_its_thermometer_is_not(shared):
    field = load_station(shared, "txson_met_3", (2018, 3, 1), (2018, 11, 1))
    [finding] = assess_station(field).findings
    assert finding.sensor == "rh" and date(2018, 8, 15) < finding.opened.date() < date(2018, 9, 15)


def test_finding_closes_when_another_check_rejects_the_readings():
    field = inject_fault(inject_fault(simulate_station(), AIR, move_indoors), AIR, lambda values: values - 200, 40)
    inconsistent, out_of_range = assess_station(field).findings
    assert 42 <= field.to_day(inconsistent.closed) < 42.3 and out_of_range.closed is None


def test_finding_closes_when_the_sensor_falls_silent():
    field = inject_fault(inject_fault(simulate_station(), AIR, move_indoors), AIR, lambda values: values * np.nan, 40)
    [finding] = assess_station(field).findings
    assert 42 <= field.to_day(finding.closed) < 42.3


def test_station_that_reports_only_by_day_opens_no_finding():
    field = simulate_station()
    is_kept = (field.days < ONSET_DAY) | (field.table[SOLAR].to_numpy() > 300)
    assert not assess_station(Field(field.table.filter(is_kept), field.sensors)).findings


def test_step_is_dated_and_sized():
    field = inject_fault(simulate_station(), AIR, lambda values: values + 8)
    [finding] = assess_station(field).findings
    assert field.to_day(datetime.fromisoformat(finding.evidence["since"])) == pytest.approx(ONSET_DAY, abs=1 / 24)
    assert finding.evidence["step"] == pytest.approx(8, abs=1.5)
