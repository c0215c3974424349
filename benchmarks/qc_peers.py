"""Run two public quality-control tools, SaQC and ioos_qc, as baselines. They need the Python 3.14 of `make bench`.

    python benchmarks/qc_peers.py clean LOGGER.csv SENSORS.csv
    python benchmarks/qc_peers.py soil saqc|ioos_qc DIRECTORY FINDINGS.jsonl

`clean` is the peer of benchmarks/clean.py: SaQC's range, spike and constant checks, and a table with flags.

`soil` writes findings for a panel of hourly soil moisture with injected faults. DIRECTORY has `readings.parquet`,
`sensors.csv`, `controls.parquet` (`setting, network, farm, sensor`) and `truth.parquet` (the same, and `onset`).
Each check gets the most sensitive threshold, for each class of depth, that keeps its equal share of one false finding
per probe-year on the controls. The thresholds are thus fitted to the scored sites, which favours the tools.
"""

import argparse
import json
from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import saqc

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
IGNORED_PERIOD = 30 * DAY  # at the start of a control
DEPTH_BOUNDS_M = (0.1, 0.3)
SOIL_RANGE = 0.001, 0.7
SPIKE_WINDOW, JUMP_WINDOW = 3 * HOUR, 12 * HOUR
# From the most sensitive to the least.
SIZES = (0.002, 0.003, 0.005, 0.007, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.07, 0.1, 0.13, 0.16, 0.2)
HOURS = (12, 24, 36, 48, 72, 96, 120, 144, 168, 240, 336, 504, 720, 1080, 1440)
# By quantity: minimum, maximum and spike size, in standard units.
STATION_LIMITS = {
    "soil_moisture": (*SOIL_RANGE, 0.02),
    "soil_temperature": (-35, 70, 2.5),
    "air_temperature": (-55, 60, 5),
}


class Probe(NamedTuple):
    farm: str
    sensor: str
    network: str
    depth_class: int
    values: pd.Series  # hourly, with NaN in gaps


class Check(NamedTuple):
    name: str
    detect: Callable[[pd.Series, float], pd.DatetimeIndex]  # returns the times at which flags can first be known
    thresholds: tuple[float, ...]


def clean_file(logger_path: Path, sensors_path: Path) -> None:
    table = pd.read_csv(logger_path, index_col=0, parse_dates=True)
    qc = saqc.SaQC(table, scheme="simple")
    for sensor, quantity in pd.read_csv(sensors_path)[["sensor", "quantity"]].itertuples(index=False):
        minimum, maximum, spike_size = STATION_LIMITS.get(quantity, (0, 500, None))
        qc = qc.flagRange(sensor, min=minimum, max=maximum)
        if spike_size:  # rain and irrigation are rightly spiky, and constant at zero
            qc = qc.flagOffset(sensor, window="1h", thresh=spike_size, tolerance=spike_size / 2)
            qc = qc.flagConstants(sensor, window="2D", thresh=0, min_periods=96)
    flags = qc.flags.to_pandas()
    table.mask(flags == "BAD").join(flags, rsuffix="_flag").to_csv("saqc.csv")


def flag_with_saqc(values: pd.Series, method: str, **options: object) -> pd.DatetimeIndex:
    if len(values := values.dropna()) < 3:
        return pd.DatetimeIndex([])
    flags = getattr(saqc.SaQC(values.rename("probe")), method)("probe", **options).flags["probe"]
    return flags.index[flags > 0]


def select_changes(values: pd.Series, size: float, window: pd.Timedelta) -> pd.Series:
    """Keep only the readings near a change of `size` within `window`. No flag is lost, and SaQC is slow per reading."""
    rolling = values.rolling(window // HOUR + 1, min_periods=1)
    is_change = (rolling.max() - rolling.min() > size).astype(float)
    return values[is_change.rolling(4 * (window // HOUR) + 1, min_periods=1, center=True).max() > 0]


def detect_saqc_spikes(values: pd.Series, size: float) -> pd.DatetimeIndex:
    excerpt = select_changes(values, size, SPIKE_WINDOW)
    return flag_with_saqc(excerpt, "flagOffset", window="3h", thresh=size, tolerance=size / 4) + HOUR


def detect_saqc_jumps(values: pd.Series, size: float) -> pd.DatetimeIndex:
    excerpt = select_changes(values, size, 2 * JUMP_WINDOW)
    return flag_with_saqc(excerpt, "flagJumps", window="12h", thresh=size, min_periods=6) + JUMP_WINDOW


def detect_saqc_constants(values: pd.Series, hours: float) -> pd.DatetimeIndex:
    options = {"window": f"{hours}h", "thresh": 0, "min_periods": int(0.8 * hours)}
    return flag_with_saqc(values, "flagConstants", **options) + hours * HOUR


def detect_ioos_spikes(values: pd.Series, size: float) -> pd.DatetimeIndex:
    from ioos_qc import qartod  # not at the top, where `clean` would pay for it

    flags = qartod.spike_test(values.to_numpy(), size, size, method="differential")
    return values.index[np.asarray(flags) == qartod.QartodFlags.FAIL] + HOUR


def detect_ioos_flat_lines(values: pd.Series, hours: float) -> pd.DatetimeIndex:
    """Test only the constant runs that are long enough, since the test takes `hours` copies of its input."""
    from ioos_qc import qartod

    present, times = values.dropna(), []
    run_ids = (present.diff() != 0).cumsum()
    is_long = run_ids.map(run_ids.value_counts()) > 0.8 * hours
    for _, run in present[is_long].groupby(run_ids[is_long]):
        run = values[run.index[0] : run.index[-1]]
        flags = qartod.flat_line_test(run.to_numpy(), run.index.to_numpy(), hours * 3600, hours * 3600, 1e-6)
        times += list(run.index[np.asarray(flags) == qartod.QartodFlags.FAIL])
    return pd.DatetimeIndex(times)


def detect_saqc_range(values: pd.Series, _: float) -> pd.DatetimeIndex:
    return flag_with_saqc(values, "flagRange", min=SOIL_RANGE[0], max=SOIL_RANGE[1])


def detect_ioos_range(values: pd.Series, _: float) -> pd.DatetimeIndex:
    from ioos_qc import qartod

    return values.index[np.asarray(qartod.gross_range_test(values.to_numpy(), SOIL_RANGE)) == qartod.QartodFlags.FAIL]


TOOLS = {
    "saqc": (
        Check("range", detect_saqc_range, (0,)),
        Check("spike", detect_saqc_spikes, SIZES),
        Check("jump", detect_saqc_jumps, SIZES[7:]),
        Check("constant", detect_saqc_constants, HOURS),
    ),
    "ioos_qc": (
        Check("range", detect_ioos_range, (0,)),
        Check("spike", detect_ioos_spikes, SIZES),
        Check("flat_line", detect_ioos_flat_lines, HOURS),
    ),
}

type Episodes = list[tuple[pd.Timestamp, pd.Timestamp]]


def merge_episodes(times: pd.DatetimeIndex) -> Episodes:
    """Flags that are at most a day apart are one finding."""
    if times.empty:
        return []
    is_first = np.append(True, np.diff(times) > DAY)
    return list(zip(times[is_first], times[np.append(is_first[1:], True)], strict=True))


def compute_finding_weights(controls: list[Probe]) -> pd.Series:
    """Return what one finding on each probe adds to the findings per probe-year, with equal weight for each network."""
    networks = pd.Series([probe.network for probe in controls])
    spans = pd.Series([probe.values.index[-1] - probe.values.index[0] - IGNORED_PERIOD for probe in controls])
    return 1 / (spans / (365.25 * DAY)).groupby(networks).transform("sum") / networks.nunique()


def load_probes(directory: Path, name: str) -> Iterator[Probe]:
    """Yield the single probes of the table `name`. Of a faulty record, keep only what the longest window can reach."""
    keys = pd.read_parquet(directory / name).query("setting == 'single'")
    keys = keys.merge(pd.read_csv(directory / "sensors.csv"), on=["farm", "sensor"]).set_index(["farm", "sensor"])
    filters = [(level, "in", list(keys.index.unique(level))) for level in ("farm", "sensor")]
    readings = pd.read_parquet(directory / "readings.parquet", filters=filters, read_dictionary=["farm", "sensor"])
    for key, rows in readings.groupby(["farm", "sensor"], observed=True):
        if key in keys.index:
            entry, values = keys.loc[key], rows.set_index(rows["time"].dt.tz_localize(None))["value"].asfreq("h")
            if "onset" in entry:
                values = values[entry["onset"].tz_localize(None) - max(HOURS) * HOUR - 5 * DAY :]
            yield Probe(*key, entry["network"], bisect_left(DEPTH_BOUNDS_M, entry["depth_m"]), values)


def fit_threshold(check: Check, controls: list[Probe], max_rate: float) -> tuple[float, list[Episodes]]:
    """Bisect for the most sensitive threshold within `max_rate`. Return it with the controls' episodes."""
    episodes: dict[float, list[Episodes]] = {}
    weights = compute_finding_weights(controls)

    def is_within_rate(threshold: float) -> bool:
        rate, episodes[threshold] = 0.0, []
        for probe, weight in zip(controls, weights, strict=True):
            episodes[threshold].append(probe_episodes := merge_episodes(check.detect(probe.values, threshold)))
            rate += weight * sum(last >= probe.values.index[0] + IGNORED_PERIOD for _, last in probe_episodes)
            if rate > max_rate and threshold != check.thresholds[-1]:
                return False
        return True  # the least sensitive threshold is used even if it exceeds the rate

    threshold = check.thresholds[bisect_left(check.thresholds, True, key=is_within_rate)]
    return threshold, episodes[threshold]


def iter_soil_findings(tool: str, directory: Path) -> Iterator[dict[str, str]]:
    all_controls, all_cases = (list(load_probes(directory, name)) for name in ("controls.parquet", "truth.parquet"))
    for depth_class in range(len(DEPTH_BOUNDS_M) + 1):
        controls, cases = ([p for p in probes if p.depth_class == depth_class] for probes in (all_controls, all_cases))
        for check in TOOLS[tool]:
            threshold, episodes = fit_threshold(check, controls, 1 / (len(TOOLS[tool]) - 1))
            print(f"depth class {depth_class}, {check.name}: {threshold}", flush=True)
            episodes += [merge_episodes(check.detect(probe.values, threshold)) for probe in cases]
            for probe, probe_episodes in zip(controls + cases, episodes, strict=True):
                for first, last in probe_episodes:
                    times = {"opened": f"{first.isoformat()}Z", "closed": f"{last.isoformat()}Z"}
                    yield {"farm": probe.farm, "sensor": probe.sensor, "check": check.name} | times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("clean").add_argument("paths", type=Path, nargs=2)
    soil = commands.add_parser("soil")
    soil.add_argument("tool", choices=TOOLS)
    soil.add_argument("paths", type=Path, nargs=2)
    args = parser.parse_args()
    if args.command == "clean":
        return clean_file(*args.paths)
    findings = iter_soil_findings(args.tool, args.paths[0])
    args.paths[1].write_text("".join(json.dumps(finding) + "\n" for finding in findings))


if __name__ == "__main__":
    main()
