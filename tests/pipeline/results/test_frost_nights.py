from dataclasses import replace

import numpy as np
from reports import AIR, CATALOG, make_air_series, make_series, write_results

from headland.pipeline.results.frost_nights import find_frost_nights
from headland.pipeline.results.reader import ResultsReader


def test_noon_is_estimated_from_air_temperature_without_longitude_or_timezone(tmp_path):
    hours_after_noon = np.arange(72)  # in Chicago, where dawn is at noon UTC
    write_results(tmp_path, [make_series("air", 3 + 7 * np.cos((hours_after_noon - 4) * np.pi / 12))])
    unlocated = {"alder": [replace(AIR, timezone=None)]}
    assert [find_frost_nights(ResultsReader(tmp_path, catalog)).height for catalog in (unlocated, CATALOG)] == [3, 3]
    write_results(tmp_path, [make_series("air", [-1.0] * 22).tail(5)])  # 10:00 to 14:00 UTC
    assert find_frost_nights(ResultsReader(tmp_path, unlocated)).height == 1


def test_each_night_uses_the_threshold_of_its_outlook(tmp_path):
    write_results(tmp_path, [make_air_series(-1, 1.5)], outlook=[(9, -1.0, 0.1, -2.2), (33, 1.0, 0.1, 2.0)])
    assert find_frost_nights(ResultsReader(tmp_path, CATALOG))["minimum_c"].to_list() == [1.5]
