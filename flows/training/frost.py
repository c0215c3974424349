"""Train and cross-validate the frost model. docs/reference/frost.md describes the data and the method.

python -m headland.flows.training.frost PANEL.parquet... --out model.npz [--hold-out NETWORK...]...
"""

import argparse
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, override

import numpy as np
import polars as pl

from ...detectors.checks.frost import Frost
from ...detectors.checks.frost.model import Model
from ...detectors.checks.frost.tuning import FrostSettings
from ...detectors.registry import list_detectors
from ...pipeline.catalog import Sensor
from ...pipeline.model.records import as_observations
from ...pipeline.model.times import HOUR_S
from ...pipeline.notices import Rule
from ..assess import build_catalog_notices
from ..drills.frost import FrostDrill, format_frost_table
from .frost_examples import Examples, generate_examples
from .frost_network import fit_model
from .frost_stations import QUANTITIES, Station, extract_thermometers, load_reference_years, load_wide_panel
from .sites import load_kings_creek, load_panel


def score_model(drill: FrostDrill, model: Model, stations: Sequence[Station], rules: Sequence[Rule] = ()) -> None:
    """Add to `drill` the nights of `stations`, assessed by every detector, with `model` in the frost detector."""

    class Candidate(Frost):
        @classmethod
        @override
        def get_model(cls) -> Model:
            return model

    catalog, tables, labels = {}, [], [quantity.label for quantity in QUANTITIES]
    for index, station in enumerate(stations):
        farm = f"{station.network}-{index}"
        location: dict[str, Any] = {"latitude": station.latitude, "longitude": station.longitude}
        catalog[farm] = [
            Sensor(quantity.label, quantity, quantity.unit, "station", **location) for quantity in QUANTITIES
        ]
        times = pl.from_epoch((station.first_hour + pl.int_range(pl.len())) * int(HOUR_S)).dt.replace_time_zone("UTC")
        table = pl.DataFrame(station.values, labels, orient="row").with_columns(time=times, farm=pl.lit(farm))
        tables.append(table.unpivot(labels, index=["farm", "time"], variable_name="sensor").drop_nans().sort("time"))
    detectors = [Candidate() if isinstance(detector, Frost) else detector for detector in list_detectors()]
    drill.run([*build_catalog_notices(catalog, rules), as_observations(pl.concat(tables))], detectors)


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("panels", type=Path, nargs="+")
    parser.add_argument("--reference-years", type=Path, metavar="DIRECTORY", help="holds TRY2010_*.dat")
    parser.add_argument("--soil-panel", type=Path, nargs=2, metavar=("READINGS", "SENSORS"))
    parser.add_argument("--kings-creek", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a fold's model gets its networks as a suffix")
    parser.add_argument(
        "--hold-out",
        nargs="+",
        action="append",
        default=[],
        metavar="NETWORK",
        help="exclude these networks from a further fit, and score it on them; repeat the option for each fold",
    )
    parser.add_argument("--warn-chance", type=float, nargs="+", default=[FrostSettings().warn_chance])
    parser.add_argument("--within-h", type=float, nargs="+", default=[FrostSettings().within_h])
    parser.add_argument("--copies", type=int, default=18, help="augmented copies of a network's only record")
    parser.add_argument("--steps", type=int, default=3500)
    parser.add_argument("--seed", type=int, default=1)
    return parser.parse_args()


def _load_stations(options: argparse.Namespace) -> list[Station]:
    stations = [station for path in options.panels for station in load_wide_panel(path)]
    stations += load_reference_years(options.reference_years) if options.reference_years else []
    sites = [*load_panel(*options.soil_panel)] if options.soil_panel else []
    sites += [load_kings_creek(options.kings_creek)] if options.kings_creek else []
    networks = {station.network for station in stations}  # the soil panel repeats some of their stations
    return stations + [station for station in extract_thermometers(sites) if station.network not in networks]


def _iter_models(stations: Sequence[Station], options: argparse.Namespace) -> Iterator[tuple[list[str], Model]]:
    """Yield the held-out networks and the model of each fit, starting with the fit to all the stations."""
    rng = np.random.default_rng(options.seed)
    # A network's stations share their weather, so its weight grows with the square root of their count.
    sizes = Counter(station.network for station in stations)
    parts = [
        generate_examples(station, round(options.copies / sizes[station.network] ** 0.5), rng) for station in stations
    ]
    counts = [len(part.drops_c) for part in parts]
    examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    del parts
    for fold in [[], *options.hold_out]:
        indices = np.flatnonzero(np.repeat([station.network not in fold for station in stations], counts))
        yield fold, fit_model(examples, indices, options.steps, options.seed)


def main() -> None:
    options = _parse_options()
    stations = _load_stations(options)
    networks = {station.network for station in stations}
    if unknown := set(itertools.chain(*options.hold_out)) - networks:
        raise SystemExit(f"--hold-out names unknown networks {sorted(unknown)}; expected some of {sorted(networks)}")
    drills = defaultdict[tuple[Any, ...], FrostDrill](FrostDrill)
    for fold, model in _iter_models(stations, options):
        model.save(options.out.with_stem("-".join([options.out.stem, *fold])))
        for network, warn_chance, within_h in itertools.product(fold, options.warn_chance, options.within_h):
            rule = Rule.model_validate({"check": "frost", "warn_chance": warn_chance, "within_h": within_h})
            held_out = [station for station in stations if station.network == network]
            score_model(drills[network, warn_chance, within_h], model, held_out, [rule])
    for (network, warn_chance, within_h), drill in drills.items():
        print(f"\n{network}: warn_chance {warn_chance:g}, within_h {within_h:g}\n{format_frost_table(drill.to_dict())}")


if __name__ == "__main__":
    main()
