import pytest

from headland.pipeline.catalog import Sensor, build_catalog_table
from headland.pipeline.errors import HeadlandError
from headland.producers.files.parse.catalog import read_sensors

PROBE = Sensor("a", "soil_moisture", "%", depth_m=0.15, interval_s=300, regulated=True)


@pytest.mark.parametrize(
    "text",
    [
        "sensor,quantity,unit,depth_m,interval,regulated\na,soil_moisture,%,0.15,5min,true\n",
        "\ufeffProbes\n\nUnit;Depth (m);Sensor;Interval;Quantity;Regulated;Notes\n%;0,15;a;300 s;Soil moisture;YES;x",
        build_catalog_table({"alder": [PROBE]}).write_csv(),
    ],
)
def test_catalog_variants_parse_equally(text, save_text):
    assert read_sensors(save_text(text)).get_sensors("alder") == [PROBE]


def test_a_row_without_a_farm_applies_to_every_farm(save_text):
    sensors = read_sensors(save_text("farm,sensor,quantity,unit\n,rain,rain,mm\nelm,rain,rain,in\nelm,ec,ignore,\n"))
    assert [[sensor.unit for sensor in sensors.get_sensors(farm)] for farm in ("alder", "elm")] == [["mm"], ["in"]]


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("sensor,quantity\na,rain", "line 1: the catalog has no column 'unit'"),
        ("sensor,quantity,unit,dept_m\na,rain,mm,1", "line 1: unknown column 'dept_m'; did you mean 'depth_m'"),
        ("sensor,quantity,unit\na,rain,buckets", "line 2: unknown unit 'buckets' for rain"),
        ("sensor,quantity,unit\n\na,soil_moistur,%", "line 3: unknown quantity .* 'soil_moisture'"),
        ("sensor,quantity,unit\na,rain,mm\na,rain,in", "line 3: sensor 'a' is listed twice"),
        ("sensor,quantity,unit\na\\,rain,mm", "line 2: the name .* backslash"),
        ("sensor,quantity,unit,cumulative\na,dew_point,C,yes", "line 2: only rain and irrigation"),
    ],
)
def test_an_invalid_catalog_is_rejected_with_its_line(text, pattern, save_text):
    with pytest.raises(HeadlandError, match=pattern):
        read_sensors(save_text(text))
