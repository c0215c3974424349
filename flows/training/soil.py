"""Train the soil model. docs/reference/soil.md describes the data and the method.

python -m headland.flows.training.soil READINGS.parquet SENSORS.csv KINGS_CREEK.parquet --out model.npz
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...detectors.checks.soil.features import FEATURE_COUNT
from ...detectors.checks.soil.records import DAMPING_LOGIT, FAULT_LOGIT, HIDDEN_SIZE, OUTPUT_COUNT, STEP_LOGIT
from ...detectors.checks.soil.tuning import AMOUNTS, THERMOMETERS
from ...pipeline.model.quantities import Quantity
from .optimizer import Dataset, fit_network
from .sites import Site, compute_site_weights, load_kings_creek, load_panel, simulate_site
from .soil_augmentation import WINDOW_BLOCKS, list_probes
from .soil_examples import sample_example

log = logging.getLogger(__name__)

EXAMPLE_SEED = 1
SIMULATED_SITE_COUNT, SIMULATED_FRACTION = 120, 0.14
# The log-odds of bias and of drift, without and then with peers. They come from cross-validation by network.
# A threshold fitted to the training sites depends on their few false findings, and varies by 0.7 between folds.
THRESHOLDS = (2.35, 2.35, 2.6, 2.4)


def generate_examples(sites: Sequence[Site], example_count: int, seed: int, path: Path) -> None:
    """Write a record array of examples to `path`."""
    fields = [("features", "f2", (WINDOW_BLOCKS, FEATURE_COUNT)), ("targets", "f2", (WINDOW_BLOCKS, OUTPUT_COUNT))]
    dtype = np.dtype([*fields, ("has_history", "?"), ("deadline", "i4"), ("network", "U32")], align=True)
    examples = np.lib.format.open_memmap(path.with_suffix(".partial"), "w+", dtype, (example_count,))
    sizes = [np.isfinite(site.values[list_probes(site.sensors)]).sum() for site in sites]
    weights = compute_site_weights(sizes, [site.network for site in sites], SIMULATED_FRACTION)
    rng, count = np.random.default_rng(seed), 0
    while count < example_count:
        site = sites[rng.choice(len(sites), p=weights)]
        if example := sample_example(rng, site):
            examples[count], count = (*example, site.network), count + 1
    path.with_suffix(".partial").rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("readings", "sensors", "kings_creek"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--hold-out", nargs="+", default=[], metavar="NETWORK", help="exclude these networks")
    parser.add_argument("--cache", type=Path, default=Path("soil-examples.npy"), help="reused if it exists")
    parser.add_argument("--examples", type=int, default=70_000)
    parser.add_argument("--steps", type=int, default=9500)
    parser.add_argument("--seed", type=int, default=1, help="of the weights and the batches")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    log.setLevel(logging.INFO)

    sites = [*load_panel(options.readings, options.sensors), load_kings_creek(options.kings_creek)]
    if unknown := set(options.hold_out) - {site.network for site in sites}:
        parser.error(f"--hold-out names unknown networks: {sorted(unknown)}")
    if not options.cache.exists():
        quantities = {Quantity.SOIL_MOISTURE, *THERMOMETERS, *AMOUNTS}
        simulated = [simulate_site(1000 * EXAMPLE_SEED + index, quantities) for index in range(SIMULATED_SITE_COUNT)]
        log.info("generating %d examples", options.examples)
        generate_examples(sites + simulated, options.examples, EXAMPLE_SEED, options.cache)
    examples = np.load(options.cache, mmap_mode="r")
    indices = np.flatnonzero(~np.isin(examples["network"], options.hold_out))
    dataset = Dataset(*(examples[name] for name in Dataset._fields))
    log.info("training on %d examples", len(indices))
    network = fit_network(
        dataset, indices, HIDDEN_SIZE, (FAULT_LOGIT, STEP_LOGIT, DAMPING_LOGIT), options.steps, options.seed
    )
    network._replace(thresholds=np.array(THRESHOLDS, np.float32)).save(options.out)


if __name__ == "__main__":
    main()
