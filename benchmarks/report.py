"""Times the report of a 20-sensor station at 15 minutes: to build it, and to open it in Chromium.

Usage: python benchmarks/report.py [--years 10] [--out DIRECTORY]
"""

import argparse
import json
import resource
import shutil
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from headland.dashboards.report.page import write_report
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.records import FROST_OUTLOOK, Finding
from headland.pipeline.results.writer import select_readings

START = datetime(2016, 1, 1, tzinfo=UTC)
READINGS_PER_DAY = 96
FINDINGS_PER_SENSOR_YEAR = 20
# Each sensor's quantity, unit, mean, seasonal and diurnal amplitudes, noise, and decimals.
SIGNALS = [
    *[("air_temperature", "degC", 11, 13, 6, 0.5, 2)] * 2,
    *[("soil_temperature", "degC", 12, 10, 2, 0.05, 2)] * 5,
    *[("soil_moisture", "m3/m3", 0.3, -0.08, 0.004, 0.002, 3)] * 6,
    ("relative_humidity", "%", 65, -5, -20, 3, 1),
    ("wind_speed", "m/s", 5, -1, 1, 0.8, 2),
    ("wind_direction", "deg", 180, 30, 20, 30, 1),
    ("solar_radiation", "W/m2", 100, 100, 600, 40, 1),
    ("air_pressure", "hPa", 980, -4, 1, 0.2, 1),
    ("battery_voltage", "V", 12.8, 0.1, 0.5, 0.02, 2),
    ("rain", "mm", -3, 0, 0, 1.4, 1),
]


def write_station(directory: Path, years: int) -> dict[str, list[Sensor]]:
    """Write an output directory with noisy readings, an outage and many findings. Return its catalog."""
    random, sensors, findings = np.random.default_rng(1), [], []
    for index, (quantity, unit, *_) in enumerate(SIGNALS):
        sensors.append(Sensor(f"{quantity}.{index}", quantity, unit, timezone="America/Chicago"))
    for year in range(years):
        days = year * 365 + np.arange(365 * READINGS_PER_DAY) / READINGS_PER_DAY
        days = days[(days < 400) | (days > 440)]
        season, sun = -np.cos((days - 20) / 365.25 * 2 * np.pi), np.cos((days - 0.85) * 2 * np.pi)
        times_ms, tables = ((START.timestamp() + days * 86400).round() * 1000).astype(np.int64), []
        for sensor, (quantity, _, mean, seasonal, diurnal, noise, decimals) in zip(sensors, SIGNALS, strict=True):
            values = (mean + seasonal * season + diurnal * sun + random.normal(0, noise, len(days))).round(decimals)
            is_flagged = np.zeros(len(days), bool)
            for day in random.choice(days, FINDINGS_PER_SENSOR_YEAR):
                is_flagged |= (days >= day) & (days < day + 0.5)
                opened = START + timedelta(day)
                period = opened, opened + timedelta(0.5)
                findings.append(Finding("live", "station", sensor.name, "noise", "warning", *period, "is noisy", {}))
            values = values if "temperature" in quantity else values.clip(0)
            table = pl.DataFrame({"farm": "station", "sensor": sensor.name, "time": times_ms, "value": values})
            reason = pl.when(pl.Series(is_flagged)).then(pl.lit("noise"))
            quality = pl.when(reason.is_null()).then(pl.lit("good")).otherwise(pl.lit("suspect"))
            tables.append(table.with_columns(quality=quality, reason=reason))
        table = select_readings(pl.concat(tables)).sort("time", maintain_order=True)
        table.write_parquet(directory / f"part-{year:03}.parquet")
    pl.scan_parquet(directory / "part-*.parquet").sink_parquet(directory / "readings.parquet", compression="lz4")
    FROST_OUTLOOK.to_frame().drop("run").write_parquet(directory / "frost.parquet")
    (directory / "findings.jsonl").write_text("".join(json.dumps(finding.to_dict()) + "\n" for finding in findings))
    return {"station": sensors}


def measure_opening_s(report: Path) -> float:
    """Return the time to load the page, and to scroll to the first chart and draw it."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start_s = time.perf_counter()
        page.goto(report.as_uri())
        page.evaluate("document.querySelector('article').scrollIntoView()")
        page.wait_for_selector("article canvas")
        return time.perf_counter() - start_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=10)
    parser.add_argument("--out", type=Path, help="an existing directory in which to keep the report")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (options.out or Path(temporary_directory)).resolve()
        catalog = write_station(directory, options.years)
        start_s, start_cpu_s = time.perf_counter(), time.process_time()
        print(write_report(directory, catalog, "Station").subtitle)
        print(f"Built in {time.perf_counter() - start_s:.2f} s ({time.process_time() - start_cpu_s:.2f} CPU-s)")
        print(f"Peak memory, with the input's: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB")
        print(f"Size: {(directory / 'report.html').stat().st_size / 1e6:.2f} MB")
        print(f"Opened in {measure_opening_s(directory / 'report.html'):.2f} s")


if __name__ == "__main__":
    main()
