"""A mock of the schema registry's REST API on loopback, and confluent-kafka's own serializer as its client."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

USERNAME, PASSWORD = "API-KEY", "registry-s3cret"


class MockRegistry(ThreadingHTTPServer):
    """If `status` is set, it is the answer to every request."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RegistryHandler)
        self.url, self.status = f"http://127.0.0.1:{self.server_port}", None
        self.schemas, self.request_count = [], 0  # a schema's ID is its index plus one
        self.settings = {"schema_registry_url": self.url}
        self.settings |= {"schema_registry_username": USERNAME, "schema_registry_password": PASSWORD}
        self.client = SchemaRegistryClient({"url": self.url, "basic.auth.user.info": f"{USERNAME}:{PASSWORD}"})
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def serialize_records(self, schema, *records, references=()):
        serializer = AvroSerializer(self.client, Schema(json.dumps(schema), "AVRO", list(references)))
        return [serializer(record, SerializationContext("any", MessageField.VALUE)) for record in records]


class _RegistryHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry = self.server
        registry.request_count += 1
        status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        match self.command, [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]:
            case "POST", ["subjects", subject, "versions"]:
                schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                schema = {key: value for key, value in schema.items() if (key, value) != ("schemaType", "AVRO")}
                registry.schemas.append(schema | {"subject": subject, "version": 1, "id": len(registry.schemas) + 1})
                status, body = 200, {"id": len(registry.schemas)}
            case "GET", ["schemas", "ids", number] if 0 < int(number) <= len(registry.schemas):
                status, body = 200, registry.schemas[int(number) - 1]
            case "GET", ["subjects", subject, "versions", "1"]:
                status, body = 200, next(schema for schema in registry.schemas if schema["subject"] == subject)
        if self.headers["Authorization"] != f"Basic {base64.b64encode(f'{USERNAME}:{PASSWORD}'.encode()).decode()}":
            status = 401
        self.send_response(registry.status or status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with MockRegistry() as server:
        yield server
        server.shutdown()
