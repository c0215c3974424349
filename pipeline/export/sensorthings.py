"""Write a farm as one OGC SensorThings API 1.1 Thing, with nested Datastreams and Observations."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from ..catalog import Sensor, get_farm_coordinates
from ..model.quantities import Quantity
from ..model.times import ISO_TIME

THING_FILE = "sensorthings.json"

_MEASUREMENT = "http://www.opengis.net/def/observationType/OGC-OM/2.0/OM_Measurement"
_UNITS = {  # each standard unit's name, and its code in QUDT
    "m3/m3": ("cubic metre per cubic metre", "M3-PER-M3"),
    "degC": ("degree Celsius", "DEG_C"),
    "%": ("percent", "PERCENT"),
    "mm": ("millimetre", "MilliM"),
    "m/s": ("metre per second", "M-PER-SEC"),
    "W/m2": ("watt per square metre", "W-PER-M2"),
    "m": ("metre", "M"),
    "V": ("volt", "V"),
    "hPa": ("hectopascal", "HectoPA"),
    "kPa": ("kilopascal", "KiloPA"),
    "deg": ("degree", "DEG"),
    "dS/m": ("decisiemens per metre", "DeciS-PER-M"),
}


def write_thing(farm: str, sensors: Sequence[Sensor], chunks: Iterable[pl.DataFrame], path: Path) -> None:
    sensors_by_name = {sensor.name: sensor for sensor in sensors}
    with tempfile.TemporaryDirectory(dir=path.parent) as temp_directory, path.open("wb") as file:
        paths = _partition_by_sensor(chunks, Path(temp_directory))
        file.write(_encode_unclosed(_build_thing(farm, sensors), "Datastreams"))
        for index, (name, observations) in enumerate(sorted(paths.items())):
            sensor = sensors_by_name.get(name) or Sensor(name, Quantity.OTHER, "")
            file.write((b",\n" if index else b"\n") + _encode_unclosed(_build_datastream(sensor), "Observations"))
            with observations.open("rb") as lines:
                lines.seek(1)  # skip the leading comma
                shutil.copyfileobj(lines, file)
            file.write(b"]}")
        file.write(b"]}\n")


def _partition_by_sensor(chunks: Iterable[pl.DataFrame], temp_directory: Path) -> dict[str, Path]:
    """Write each sensor's Observations to a separate file, one per line, each preceded by a comma."""
    time = pl.col("time").dt.strftime(ISO_TIME)
    observation = pl.struct(phenomenonTime=time, resultTime=time, result="value", resultQuality="quality")
    with_reason = observation.struct.with_fields(parameters=pl.struct("reason"))
    line = pl.when(pl.col("reason").is_null()).then(observation.struct.json_encode())
    line = line.otherwise(with_reason.struct.json_encode())
    paths: dict[str, Path] = {}
    for chunk in chunks:
        lines = chunk.select("sensor", line="," + line)
        for (sensor,), sensor_lines in lines.partition_by("sensor", as_dict=True, include_key=False).items():
            with paths.setdefault(sensor, temp_directory / str(len(paths))).open("ab") as file:
                sensor_lines.write_csv(file, include_header=False, quote_style="never")
    return paths


def _encode_unclosed(entity: dict[str, Any], array_key: str) -> bytes:
    """Encode `entity` as JSON that ends inside the array `array_key`, so that items can be appended."""
    return json.dumps(entity | {array_key: []}, ensure_ascii=False).removesuffix("]}").encode()


def _build_thing(farm: str, sensors: Sequence[Sensor]) -> dict[str, Any]:
    thing: dict[str, Any] = {"name": farm, "description": "A farm whose sensors Headland has checked"}
    if coordinates := get_farm_coordinates(sensors):
        point = {"type": "Point", "coordinates": [coordinates[1], coordinates[0]]}
        location = {"name": farm, "description": "The farm", "encodingType": "application/geo+json", "location": point}
        thing["Locations"] = [location]
    return thing


def _build_datastream(sensor: Sensor) -> dict[str, Any]:
    label, title = sensor.quantity.label, sensor.quantity.label.replace("_", " ")
    unit_name, code = _UNITS.get(sensor.quantity.unit, (sensor.unit or None, None))
    definition = code and f"http://qudt.org/vocab/unit/{code}"
    properties = {"feature": sensor.feature, "depth_m": sensor.depth_m, "crop": sensor.crop, "states": sensor.states}
    return {
        "name": sensor.name,
        "description": f"{title} from {sensor.name}",
        "observationType": _MEASUREMENT,
        "unitOfMeasurement": {"name": unit_name, "symbol": sensor.unit or None, "definition": definition},
        "properties": {name: value for name, value in properties.items() if value is not None},
        "Sensor": {"name": sensor.name, "description": title, "encodingType": "text/plain", "metadata": sensor.name},
        "ObservedProperty": {"name": label, "description": title, "definition": f"urn:headland:quantity:{label}"},
    }
