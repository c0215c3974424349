import numpy as np
import pytest

from headland.pipeline.catalog import Sensor
from headland.pipeline.model.quantities import QUANTITY_SPECS
from headland.pipeline.model.times import DAY_S, HOUR_S
from headland.producers.simulation.faults import FAULT_KINDS, Fault, Injection

PROBE = Sensor("probe", "soil_moisture", "m3/m3", resolution=0.001)
TIMES_S = HOUR_S * np.arange(240)
CLEAN = (0.3 - 0.001 * (np.arange(240) // 3)).round(3)


def inject_fault(kind, size=None, sensor=PROBE, clean=CLEAN, batch_count=1):
    injection = Injection(Fault("farm", sensor, kind, 2 * DAY_S, 8 * DAY_S, size), seed=1)
    values = clean.copy()
    for times_s, batch in zip(np.split(TIMES_S, batch_count), np.split(values, batch_count), strict=True):
        injection.apply(times_s, batch)
    return values


@pytest.mark.parametrize("kind", FAULT_KINDS)
def test_fault_respects_its_interval_and_resolution_for_any_batching(kind):
    values = inject_fault(kind, 0.037)
    assert np.array_equal(values[:48], CLEAN[:48])
    assert np.array_equal(values[192:], CLEAN[192:])
    assert not np.array_equal(values, CLEAN)
    assert max(len(repr(value)) for value in values.tolist()) <= len("0.086")
    assert np.array_equal(values, inject_fault(kind, 0.037, batch_count=48), equal_nan=True)


def test_each_fault_has_its_shape():
    assert (inject_fault("drift", -0.01) - CLEAN)[[48, 72, 168]] == pytest.approx([0, -0.01, -0.05])
    assert (inject_fault("bias", 0.08) - CLEAN)[48:192] == pytest.approx(0.08)
    assert (inject_fault("noise", 0.03) - CLEAN)[48:192].std() == pytest.approx(0.03, rel=0.15)
    assert set(inject_fault("stuck")[48:192]) == {CLEAN[48]}
    assert np.flatnonzero(inject_fault("spike", 0.05) != CLEAN).tolist() == [48]
    assert set(inject_fault("rail", 0.0)[48:192]) == {0.0}
    assert inject_fault("rail")[48] > QUANTITY_SPECS[PROBE.quantity].maximum
    assert np.isnan(inject_fault("dead")[48:192]).all()


def test_size_is_in_the_standard_unit_regardless_of_sensor_unit():
    thermometer, clean = Sensor("air", "air_temperature", "degF"), np.full(240, 50.0)
    assert inject_fault("bias", 5, thermometer, clean)[100] == pytest.approx(59)
    assert inject_fault("rail", -40, thermometer, clean)[100] == pytest.approx(-40)


def test_a_fault_does_not_fill_a_gap():
    with_gap = np.where((TIMES_S >= DAY_S) & (TIMES_S < 3 * DAY_S), np.nan, CLEAN)
    for kind in ("rail", "stuck"):
        for batch_count in (1, 48):
            assert np.array_equal(
                np.isnan(inject_fault(kind, clean=with_gap, batch_count=batch_count)), np.isnan(with_gap)
            )
