import pytest
from hypothesis import given
from hypothesis import strategies as st

from headland.detectors.registry import list_detectors
from headland.detectors.sensor_index import SensorIndex
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.quantities import Quantity

sensor_kinds = st.tuples(
    st.sampled_from([Quantity.SOIL_MOISTURE, Quantity.SOIL_TEMPERATURE, Quantity.AIR_TEMPERATURE]),
    st.sampled_from([None, "north", "south"]),
    st.sampled_from([None, 0.1, 0.12, 0.3]),
    st.booleans(),
)


def format_tunings(index):
    return repr(
        [
            detector.tune(sensor, detector.settings(), index)
            for detector in list_detectors()
            for sensor in index
            if sensor.quantity in detector.quantities
        ]
    )


@given(st.lists(st.tuples(sensor_kinds, st.integers(1, 12)), min_size=2, max_size=6), st.randoms())
def test_every_detector_chooses_the_same_neighbours_from_the_candidates_as_from_the_whole_farm(groups, random):
    rows = [kind for kind, count in groups for _ in range(count)]
    random.shuffle(rows)
    sensors = [
        Sensor(f"s{number}", quantity, quantity.unit, feature, depth_m, regulated=regulated)
        for number, (quantity, feature, depth_m, regulated) in enumerate(rows)
    ]
    chosen = format_tunings(SensorIndex(sensors))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SensorIndex, "list_candidates", lambda index, _, quantity: index.find_by_quantity(quantity))
        assert format_tunings(SensorIndex(sensors)) == chosen
