"""The webhooks of ChirpStack and The Things Stack, whose bodies are the events that the bridge reads."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from pydantic import ValidationError

from ...pipeline.catalog import Sensor
from ...pipeline.errors import HeadlandError, format_validation_error
from ...pipeline.mapping.upload import DecodedUpload
from ...pipeline.model.quantities import Quantity
from ...pipeline.model.times import to_epoch_ms
from ..files.parse.catalog import UplinkField
from ..uplinks.devices import Devices, FieldMapping, extract_readings
from ..uplinks.envelopes import InvalidUplinkError, Uplink, parse_uplink
from ..uplinks.translator import FrameCache

MAX_UNMAPPED_FIELDS = 200
MAX_FIELD_DEPTH = 6


class WebhookDecoder:
    def __init__(self, devices: Devices | None) -> None:
        self._devices, self._frames = devices, FrameCache()

    def decode_event(self, body: bytes, default_farm: str | None, received_s: float) -> DecodedUpload:
        """A device that is not in `devices` goes to `default_farm`, with a sensor `DEVICE.FIELD` for each number."""
        upload = DecodedUpload(received_s)
        try:
            uplink = parse_uplink(body, received_s)
        except InvalidUplinkError as error:
            raise HeadlandError(str(error)) from None
        if uplink is None:
            return upload
        listed = self._devices.find_mappings(uplink) if self._devices else None
        mappings = _map_all_fields(uplink, default_farm) if listed is None else listed
        if listed != [] and uplink.has_payload and not uplink.decoded:
            raise HeadlandError("the network server did not decode the payload; check the device's codec")
        readings, refusals, _ = extract_readings(uplink.decoded, mappings if uplink.decoded else [])
        if listed is None:
            upload.ignored_count = len(refusals)
        else:
            upload.errors = refusals
        # A retransmission becomes a duplicate of the first transmission, whose request may have failed.
        time_ms = to_epoch_ms(self._frames.find_earlier_time(uplink.frame_id, uplink.time) or uplink.time)
        for farm, farm_readings in readings.items():
            try:
                upload.add_observation(farm, time_ms, farm_readings)
            except ValueError as error:
                upload.errors.append(str(error))
        return upload


def _map_all_fields(uplink: Uplink, farm: str | None) -> list[FieldMapping]:
    device = uplink.name or uplink.eui
    if not farm:
        raise HeadlandError(f"device {device!r:.80} is not in the catalog; add ?farm=NAME, or use a token for one farm")
    paths = list(islice(_iter_paths(uplink.decoded), MAX_UNMAPPED_FIELDS + 1))
    if len(paths) > MAX_UNMAPPED_FIELDS:
        raise HeadlandError(f"the payload has more than {MAX_UNMAPPED_FIELDS} fields; list the device in the catalog")
    try:
        sensors = {path: Sensor(f"{device}.{path}", Quantity.OTHER, "") for path in paths}
    except ValidationError as error:
        raise HeadlandError(format_validation_error(error)) from None
    return [FieldMapping(farm, sensor, UplinkField(device, path, False)) for path, sensor in sensors.items()]


def _iter_paths(value: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the dotted path of each leaf."""
    if isinstance(value, dict | list) and len(path) < MAX_FIELD_DEPTH:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _iter_paths(item, (*path, str(key)))
    else:
        yield ".".join(path)
