"""Minimal uplink envelopes of the two network servers, a catalog for them, and one for other MQTT topics."""

import json

CATALOG = """\
farm,sensor,quantity,unit,device,field,zero_if_absent,states
alder,vwc,soil_moisture,%,10-00-00-00-00-00-00-0A,moisture,,
alder,air,air_temperature,degC,100000000000000a,probes.0.temperature,,
alder,gauge,rain,mm,Mast,rain,yes,
alder,valve,other,,mast,valve,,shut|open
,,ignore,,gate,,,
"""
TOPIC_CATALOG = """\
farm,sensor,quantity,unit,topic,field,match,states,timezone
alder,shed.air,air_temperature,degC,shed/sensor/air/state,,,,America/Chicago
alder,pump,other,,shed/switch/pump/state,,,OFF|ON,
alder,bed1.vwc,soil_moisture,%,zigbee2mqtt/bed 1,soil_moisture,,,
alder,mast.air,air_temperature,degC,rtl_433/+/events,temperature_C,model=Acurite-Tower&id=1234,,
alder,tunnel.air,air_temperature,degC,tele/tunnel/SENSOR,AM2301.Temperature,,,
"""


def make_chirpstack_uplink(
    decoded, time="2026-04-07T05:00:00.123456+00:00", eui="100000000000000a", name="probe", **extra_fields
):
    event = {
        "time": time,
        "deviceInfo": {"devEui": eui, "deviceName": name},
        "rxInfo": [{}],
        "object": decoded,
    } | extra_fields
    return json.dumps({key: value for key, value in event.items() if value is not None}).encode()


def make_things_stack_uplink(
    decoded, time="2026-04-07T05:00:00.123456789Z", eui="100000000000000A", name="probe", **extra_fields
):
    message = {"received_at": time, "decoded_payload": decoded} | extra_fields
    message = {key: value for key, value in message.items() if value is not None}
    return json.dumps({"end_device_ids": {"device_id": name, "dev_eui": eui}, "uplink_message": message}).encode()
