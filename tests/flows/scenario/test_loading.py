import pytest

from headland.flows.scenario import find_scenario, list_shipped_scenarios, load_scenario
from headland.pipeline.errors import HeadlandError

VALID = """\
name: mine
description: One probe drifts.
plant: farm
settings:
  beds:
    - name: bed1
      soil: loam
start: 2026-05-01
duration: 6d
tick: 10min
faults:
  - sensor: bed1.vwc.a
    kind: drift
    at: 36h
    size: 0.01
checks:
  - {check: silent, grace_h: 1}
"""


def load_text(tmp_path, text):
    (tmp_path / "mine.yaml").write_text(text)
    return load_scenario(find_scenario(str(tmp_path / "mine.yaml")))


def test_durations_and_dates_are_parsed(tmp_path):
    scenario = load_text(tmp_path, VALID)
    assert (scenario.tick_count, scenario.faults[0].at_s) == (6 * 144, 36 * 3600)
    assert scenario.start.isoformat() == "2026-05-01T00:00:00+00:00"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("duration:", "durration:", ":9: unknown key 'durration'; did you mean 'duration'?"),
        ("soil:", "soill:", ":7: unknown key 'soill'; did you mean 'soil'?"),
        ("size:", "sise:", ":15: unknown key 'sise'; did you mean 'size'?"),
        ("loam", "laom", ":7: soil: unknown soil 'laom'; did you mean 'loam'?"),
        ("vwc.a", "vcw.a", ":12: sensor: unknown sensor 'bed1.vcw.a'; did you mean 'bed1.vwc.a'?"),
        ("kind: drift", "kind: drfit", ":13: kind: unknown fault 'drfit'; did you mean 'drift'?"),
        ("    size: 0.01\n", "", ":12: faults: a drift fault needs a size"),
        ("36h", "7d", ":14: at: 7d is after the last tick"),
        ("6d", "6", ":9: duration: cannot read '6' as a duration"),
        ("10min", "500ms", ":10: tick: cannot read '500ms' as a duration"),
        ("10min", "0s", ":10: tick: a farm's tick must be whole seconds"),
        ("name: mine", "name: ../mine", ":1: name: use up to 100 letters"),
        ("2026-05-01", "2026-05-01 06:00:00", ":8: start: Input should have timezone info"),
        ("2026-05-01", "2026-02-30", ":8: cannot read '2026-02-30' as a date"),
        ("grace_h", "grace", ":17: checks: unknown silent setting 'grace'; did you mean 'grace_h'?"),
        ("plant: farm\n", "", ":1: plant is missing"),
        ("checks:", "faults:", ":16: duplicate key 'faults'"),
        ("plant: farm", "plant: farm: x", ":3: mapping values are not allowed here"),
        ("plant: farm", "plant: !!python/name:print", ":3: could not determine a constructor"),
        (VALID, "", ":1: a scenario must be a mapping"),
    ],
)
def test_error_is_one_line_with_line_number(tmp_path, old, new, message):
    with pytest.raises(HeadlandError) as error_info:
        load_text(tmp_path, VALID.replace(old, new))
    assert str(error_info.value).startswith(f"{tmp_path / 'mine.yaml'}{message}")
    assert "\n" not in str(error_info.value)


def test_shipped_scenarios_load_and_are_found_by_name():
    assert "demo" in list_shipped_scenarios()
    for name in list_shipped_scenarios():
        assert load_scenario(find_scenario(name)).name == name
    with pytest.raises(HeadlandError, match="did you mean 'demo'"):
        find_scenario("dmeo")
    with pytest.raises(HeadlandError, match=r"absent\.yaml: no such file"):
        find_scenario("absent.yaml")
