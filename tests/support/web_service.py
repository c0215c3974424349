"""`headland web` as a process, on real servers, with a worker and a webhook route."""

import asyncio
import json
import secrets
import time
from contextlib import contextmanager

import httpx
from integration import IntegrationHarness, Worker, wait_until

from headland.deploy.local.servers import find_free_port
from headland.pipeline.access.tokens import Grant, create_token
from headland.pipeline.catalog import Sensor
from headland.pipeline.model.times import format_iso, to_datetime
from headland.pipeline.notices import FarmCatalog

INTERVAL_S = 600
STATION = (
    Sensor("air", "air_temperature", "degC", "station", interval_s=INTERVAL_S, timezone="America/Chicago"),
    Sensor("humidity", "relative_humidity", "%", "station", interval_s=INTERVAL_S),
    Sensor("soil", "soil_temperature", "degC", "bed", interval_s=INTERVAL_S),
)


class WebService:
    """`client` has `token`, which covers every farm and scope."""

    def __init__(self, harness):
        self.harness, self.port = harness, find_free_port()
        self.url, self._clients, self.process = f"http://127.0.0.1:{self.port}", [], None
        harness.settings["web_url"] = self.url
        self.token = self.create_token(None, "read", "act", "ingest", name="operator")
        self.client = self.connect(self.token)

    def start(self, *arguments, **settings):
        environment, log_file = self.harness.build_environment(**settings), self.harness.directory / "web.log"
        self.process = Worker(environment, log_file, ["web", f"--port={self.port}", *arguments])
        self.process.wait_for_log_line("web ready")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def close(self):
        self.stop()
        for client in self._clients:
            client.close()

    def create_token(self, farms, *scopes, name=None, **fields):
        grant = Grant(name=name or secrets.token_hex(4), scopes=scopes, farms=farms, **fields)
        token = asyncio.run(create_token(self.harness.services, grant))
        if self.process and not grant.is_expired(time.time()):
            client = self.connect(token)
            wait_until(lambda: client.get("/api/v1/token").status_code == 200, "the service to read the token")
        return token

    def connect(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._clients.append(httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False))
        return self._clients[-1]

    def get_json(self, path, **parameters):
        response = self.client.get(f"/api/v1/{path}", params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def post_json(self, path, **body):
        response = self.client.post(f"/api/v1/{path}", json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def wait_for_farm(self, farm, condition, description):
        """Return the farm's JSON once `condition` holds for it."""

        def find_farm():
            response = self.client.get("/api/v1/farm", params={"farm": farm})
            return response.status_code == 200 and condition(response.json()) and response.json()

        return wait_until(find_farm, description, timeout_s=120)

    def publish_farm(self, farm, rows, sensors=STATION, age_s=0):
        """Push a catalog, and `rows` of values by sensor, INTERVAL_S apart until `age_s` ago. Wait for them."""
        self.harness.publish([FarmCatalog(farm=farm, sensors=sensors)])
        end_s = time.time() // 1 - age_s
        times = [format_iso(to_datetime(end_s - INTERVAL_S * age)) for age in reversed(range(len(rows)))]
        readings = ([{"sensor": name, "value": value} for name, value in row.items()] for row in rows)
        messages = [{"farm": farm, "time": time, "readings": row} for time, row in zip(times, readings, strict=True)]
        self.harness.send_raw([json.dumps(message).encode() for message in messages], key=farm.encode())
        return self.wait_for_farm(
            farm, lambda detail: detail["last_reading_at"] == times[-1], f"the readings of {farm}"
        )


@contextmanager
def run_web_service(stack, directory, has_worker=True, **settings):
    """`settings` are fields of `Services`, such as `alerts`."""
    service = WebService(harness := IntegrationHarness(stack, directory, **settings))
    try:
        worker = has_worker and harness.start_worker()
        service.start()
        if worker:
            worker.wait_for_log_line("worker ready")
        yield service
    finally:
        harness.close()
        service.close()
