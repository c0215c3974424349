import json
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from schema_registry import PASSWORD

from headland.deploy.local.servers import find_free_port
from headland.pipeline.codecs.avro import SCHEMA
from headland.pipeline.config import Services
from headland.pipeline.errors import HeadlandError
from headland.pipeline.mapping.payloads import decode_content, parse_payload
from headland.pipeline.mapping.registry import RegistryUnavailableError, SchemaRegistry

NOON = datetime(2026, 4, 7, 12, tzinfo=UTC)
RECORD = {"farm": "alder", "time": NOON, "readings": [{"sensor": "air", "value": 4.5}], "run": None}


def decode_payload(payload, client):
    client.fetch_schemas(client.find_missing_ids([payload]))
    (message,) = decode_content(parse_payload(payload, client), None, NOON.timestamp()).messages
    return message.farm, message.time_ms / 1000, json.loads(message.payload)["readings"]


def create_client(registry, **settings):
    return SchemaRegistry(Services(**registry.settings | settings))


def test_a_schema_is_fetched_once(registry):
    (payload,), client = registry.serialize_records(SCHEMA, RECORD), create_client(registry)
    assert decode_payload(payload, client) == ("alder", NOON.timestamp(), RECORD["readings"])
    registry.status = 503
    assert decode_payload(payload, client)[0] == "alder"


def test_the_writer_may_have_its_own_schema_with_references(registry):
    site = {"type": "record", "name": "Site", "fields": [{"name": "code", "type": "bytes"}]}
    registry.client.register_schema("site/value", Schema(json.dumps(site), "AVRO"))
    fields = {
        "site": "Site",
        "readings": {"type": "map", "values": ["null", "float"]},
        "time": {"type": "long", "logicalType": "timestamp-micros"},
        "farm": "string",
    }
    schema = {"type": "record", "name": "Upload", "fields": [{"name": key, "type": fields[key]} for key in fields]}
    record = RECORD | {"site": {"code": b"\xff"}, "readings": {"air": 4.5, "soil": None}}
    (payload,) = registry.serialize_records(schema, record, references=[SchemaReference("Site", "site/value", 1)])
    assert decode_payload(payload, create_client(registry)) == ("alder", NOON.timestamp(), record["readings"])


def test_json_in_the_framing_is_read_and_protobuf_is_refused(registry):
    for schema_type in ("JSON", "PROTOBUF"):
        registry.client.register_schema(schema_type, Schema("{}", schema_type))
    body, client = json.dumps(RECORD | {"time": NOON.isoformat()}).encode(), create_client(registry)
    assert decode_payload(b"\0\0\0\0\1" + body, client)[2] == RECORD["readings"]
    with pytest.raises(HeadlandError, match="PROTOBUF, not AVRO or JSON"):
        decode_payload(b"\0\0\0\0\2" + body, client)


def test_a_damaged_record_is_refused(registry):
    (payload,), client = registry.serialize_records(SCHEMA, RECORD), create_client(registry)
    for damaged in (*(payload[:length] for length in range(5, len(payload))), payload + b"\0"):
        with pytest.raises(HeadlandError, match="damaged"):
            decode_payload(damaged, client)


def test_an_unknown_schema_is_requested_again(registry):
    (payload,), client = registry.serialize_records(SCHEMA, RECORD), create_client(registry)
    registry.status = 404
    with pytest.raises(HeadlandError, match="404 for /schemas/ids/1"):
        decode_payload(payload, client)
    registry.status = None
    assert decode_payload(payload, client)[0] == "alder"


@pytest.mark.parametrize("status", [None, 429, 500, 503])
def test_an_outage_is_retriable(registry, status):
    registry.status, url = status, registry.url if status else f"http://127.0.0.1:{find_free_port()}"
    with pytest.raises(RegistryUnavailableError):
        create_client(registry, schema_registry_url=url).fetch_schemas([1])


def test_a_wrong_password_is_fatal_and_is_not_printed(registry):
    with pytest.raises(HeadlandError, match="401; check HEADLAND_SCHEMA_REGISTRY_USERNAME") as raised:
        create_client(registry, schema_registry_password=f"not-{PASSWORD}").fetch_schemas([1])
    assert type(raised.value) is HeadlandError
    assert PASSWORD not in str(raised.value)
