"""Train the station model. docs/reference/stations.md describes the data and the method.

python -m headland.flows.training.station READINGS.parquet SENSORS.csv AIRPORTS.parquet --out model.npz
"""

import argparse
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...detectors.checks.station.features import FEATURE_COUNT
from ...detectors.checks.station.findings import WARM_UP_BLOCKS
from ...detectors.checks.station.records import FAULT_LOGIT, FIRST_SYMPTOM_LOGIT, HIDDEN_SIZE, OUTPUT_COUNT
from ...detectors.checks.station.tuning import QUANTITIES
from ...detectors.learned.blocks import BLOCK_H
from ...detectors.learned.network import Network, stack_networks
from .optimizer import Dataset, fit_network
from .scoring import ScoredRecord, fit_threshold, score_features
from .sites import SIMULATED, compute_site_weights
from .station_examples import WINDOW_BLOCKS, compute_station_features, sample_example
from .station_sites import Station, load_airports, load_stations, simulate_station

log = logging.getLogger(__name__)

SIMULATED_STATION_COUNT, SIMULATED_FRACTION = 24, 0.1
EXAMPLE_COUNTS = (8000, 9000, 3500, 3500, 4500, 2500, 2500)  # by channel
STEP_COUNTS = (1100, 1400, 500, 500, 750, 450, 450)
INPUT_SHIFT = 0.15  # in standard deviations; with few sites, less lets a network recognize each
DENSE_SIZES = (40, 16)  # of the encoder and the decoder
BINARY_OUTPUTS = (FAULT_LOGIT, *range(FIRST_SYMPTOM_LOGIT, OUTPUT_COUNT))
# By channel, on the training networks; unseen ones have more. A false finding on a thermometer stops its frost warning.
FALSE_FINDINGS_PER_YEAR = (0.12, 0.15, 0.08, 0.08, 0.1, 0.05, 0.05)
THRESHOLD_MARGINS = (1.4, 2.0, 1.7, 1.5, 0.2, 1.3, 1.2)  # in log-odds; chosen on held-out networks
MIN_THRESHOLD = 2.0  # in log-odds; few records cannot justify a lower one


def generate_examples(stations: Sequence[Station], channel: int, example_count: int, seed: int) -> np.ndarray:
    fields = [("features", "f2", (WINDOW_BLOCKS, FEATURE_COUNT)), ("targets", "f2", (WINDOW_BLOCKS, OUTPUT_COUNT))]
    examples = np.zeros(example_count, [*fields, ("has_history", "?"), ("deadline", "i4"), ("network", "U32")])
    sizes = [np.isfinite(station.values[channel]).sum() for station in stations]
    weights = compute_site_weights(sizes, [station.network for station in stations], SIMULATED_FRACTION)
    rng, count = np.random.default_rng([seed, channel]), 0
    while count < example_count:
        station = stations[rng.choice(len(stations), p=weights)]
        if example := sample_example(rng, station, channel):
            examples[count], count = (*example, station.network), count + 1
    return examples


def iter_healthy_scores(network: Network, stations: Sequence[Station], channel: int) -> Iterator[ScoredRecord]:
    """Yield the outputs after the warm-up for each real station's whole record."""
    for station in stations:
        if station.network != SIMULATED and np.isfinite(station.values[channel]).any():
            features = compute_station_features(station, channel, station.values.shape[1] // BLOCK_H)
            yield station.network, score_features(network, features)[WARM_UP_BLOCKS:], True


def fit_channel(stations: Sequence[Station], examples: np.ndarray, channel: int, step_count: int, seed: int) -> Network:
    """Fit a channel's network and its threshold to the site networks of `stations`."""
    indices = np.flatnonzero(np.isin(examples["network"], [station.network for station in stations]))
    dataset = Dataset(*(examples[name] for name in Dataset._fields))
    network = fit_network(dataset, indices, HIDDEN_SIZE, BINARY_OUTPUTS, step_count, seed, DENSE_SIZES, INPUT_SHIFT)
    threshold = fit_threshold(list(iter_healthy_scores(network, stations, channel)), FALSE_FINDINGS_PER_YEAR[channel])
    log.info("%s: %d examples, threshold %.2f", QUANTITIES[channel].label, len(indices), threshold)
    return network._replace(thresholds=np.array([max(threshold, MIN_THRESHOLD)], np.float32))


def load_all_stations(readings_path: Path, sensors_path: Path, airports_path: Path, seed: int) -> list[Station]:
    rng = np.random.default_rng(seed)
    stations = [*load_stations(rng, readings_path, sensors_path), *load_airports(rng, airports_path)]
    return stations + [simulate_station(rng) for _ in range(SIMULATED_STATION_COUNT)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("readings", "sensors", "airports"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--hold-out", nargs="+", default=[], metavar="NETWORK", help="exclude these networks")
    parser.add_argument("--cache", type=Path, default=Path("station-examples"), help="a directory; reused if it exists")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)

    stations = load_all_stations(options.readings, options.sensors, options.airports, options.seed)
    if unknown := set(options.hold_out) - {station.network for station in stations}:
        parser.error(f"--hold-out names unknown networks: {sorted(unknown)}")
    options.cache.mkdir(parents=True, exist_ok=True)
    kept, networks = [station for station in stations if station.network not in options.hold_out], []
    for channel, quantity in enumerate(QUANTITIES):
        path = options.cache / f"{quantity.label}-{options.seed}.npy"
        if not path.exists():
            np.save(path, generate_examples(stations, channel, EXAMPLE_COUNTS[channel], options.seed))
        network = fit_channel(kept, np.load(path, mmap_mode="r"), channel, STEP_COUNTS[channel], options.seed)
        networks.append(network._replace(thresholds=network.thresholds + np.float32(THRESHOLD_MARGINS[channel])))
    stack_networks(networks).save(options.out)


if __name__ == "__main__":
    main()
