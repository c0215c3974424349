"""The `provision` container, which uses InfluxDB's operator token to create least-privilege tokens for the others."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.domain.authorization import Authorization
from influxdb_client.domain.permission import Permission
from influxdb_client.domain.permission_resource import PermissionResource
from influxdb_client.rest import ApiException
from pydantic import SecretStr
from urllib3.exceptions import HTTPError

from ...dashboards.grafana.provisioning import write_provisioning
from ...pipeline.config import Services
from ...pipeline.errors import HeadlandError
from ...pipeline.influx.client import Influx
from ..common import replace_file

SAVED_TOKENS_FILE = "tokens.json"  # by authorization id: from version 2.9, InfluxDB stores only a token's hash


def provision_services(services: Services, grafana_directory: Path, worker_token_file: Path) -> None:
    """Give Grafana read access to the bucket, and the workers read and write access. This is idempotent."""
    operator_token = services.influx_token.get_secret_value() if services.influx_token else ""
    saved_path = worker_token_file.with_name(SAVED_TOKENS_FILE)
    try:
        with InfluxDBClient(services.influx_url, operator_token) as client:
            bucket = client.buckets_api().find_bucket_by_name(services.influx_database)
            if bucket is None:
                raise HeadlandError(f"InfluxDB has no bucket {services.influx_database!r}; create it there")
            read_token = _ensure_token(client, bucket, "Headland's Grafana", ["read"], saved_path)
            write_token = _ensure_token(client, bucket, "Headland's workers", ["read", "write"], saved_path)
    except ApiException as error:
        hint = "; STACK_INFLUX_TOKEN must be the token from its first start" if error.status == 401 else ""
        raise HeadlandError(f"InfluxDB returned HTTP {error.status} while creating tokens{hint}") from None
    except HTTPError:
        raise HeadlandError(f"cannot connect to InfluxDB at {services.influx_url}") from None
    Influx(services).ensure_database()  # sets the shard duration before anything is written
    grafana_services = services.model_copy(update={"influx_token": SecretStr(read_token)})
    write_provisioning(grafana_directory, grafana_services, with_secrets=True)
    replace_file(worker_token_file, write_token)


def _ensure_token(
    client: InfluxDBClient, bucket: Any, description: str, actions: Sequence[str], saved_path: Path
) -> str:
    """Return the active token with this `description` and exactly these `actions`, replacing it unless it is saved."""
    api: Any = client.authorizations_api()
    saved = json.loads(saved_path.read_text()) if saved_path.exists() else {}
    expected = {(action, bucket.id) for action in actions}
    for authorization in api.find_authorizations(org_id=bucket.org_id):
        actual = {(permission.action, permission.resource.id) for permission in authorization.permissions}
        if (authorization.description, authorization.status, actual) == (description, "active", expected):
            if authorization.id in saved:
                return saved[authorization.id]
            api.delete_authorization(authorization)
    resource = PermissionResource(type="buckets", id=bucket.id, org_id=bucket.org_id)
    permissions = [Permission(action=action, resource=resource) for action in actions]
    request = Authorization(org_id=bucket.org_id, description=description, permissions=permissions)
    created = api.create_authorization(authorization=request)
    replace_file(saved_path, json.dumps(saved | {created.id: created.token}), mode=0o600)
    return created.token
