"""Inputs of a given size for `commands.py`: files, topics, and a stub weather server."""

import asyncio
import json
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import override

import polars as pl
import yaml
from aiokafka.admin import NewTopic
from harness import HEADLAND

from headland.pipeline.config import Services
from headland.pipeline.kafka import clients

SEED = 20_270  # used by no test, scenario or drill
START = datetime(2016, 3, 1, tzinfo=UTC)
UPLINKS_TOPIC, UPLINK_COUNT = "uplinks", 1_000
SCENARIOS = {
    "farms": lambda size: {"plant": "farm", "duration": "30d", "tick": "15min", "settings": {"count": size}},
    "years": lambda size: {"plant": "farm", "duration": f"{30 * size}d", "tick": "15min"},
    "house": lambda size: {"plant": "greenhouse", "duration": f"{6 * size}h"},
}


def make_files(directory: Path, size: int) -> None:
    """Write the inputs. Size 1 is one farm-month, 69,120 readings; `farms` scales the farm count, `years` the days."""
    for name, build_fields in SCENARIOS.items():
        scenario = {"name": name, "description": "Timed.", "seed": SEED, "start": START.isoformat()}
        (directory / f"{name}.yaml").write_text(yaml.safe_dump(scenario | build_fields(size)))
    (directory / "edited.yaml").write_text((directory / "farms.yaml").read_text().replace(str(SEED), str(SEED + 1)))
    for command in ("run farms.yaml --out farms", "run years.yaml --out years", "export years --out exported"):
        subprocess.run([*HEADLAND, *command.split()], cwd=directory, check=True, stdout=subprocess.DEVNULL)
    wide_table = pl.read_parquet(directory / "years/readings.parquet").pivot("sensor", index="time", values="value")
    wide_table.write_csv(directory / "logger.csv", datetime_format="%Y-%m-%d %H:%M")
    rows = [f"farm{index},vwc,soil_moisture,%,{index:016x},moisture" for index in range(size)]
    (directory / "devices.csv").write_text("\n".join(["farm,sensor,quantity,unit,device,field", *rows]))


def send_uplinks(services: Services, size: int) -> None:
    async def send_all() -> None:
        async with clients.open_admin(services) as admin:
            await admin.create_topics([NewTopic(f"{services.kafka_prefix}-{UPLINKS_TOPIC}", 1, 1)])
        async with clients.open_producer(services) as producer:
            for index in range(UPLINK_COUNT * size):
                uplink = {"time": (START + timedelta(minutes=index)).isoformat(), "fCnt": index}
                uplink |= {"object": {"moisture": 28.1}}
                uplink |= {"deviceInfo": {"devEui": f"{index % size:016x}", "deviceName": "probe"}, "rxInfo": [{}]}
                await producer.send(f"{services.kafka_prefix}-{UPLINKS_TOPIC}", json.dumps(uplink).encode())
            await producer.flush()

    asyncio.run(send_all())


class WeatherStub(ThreadingHTTPServer):
    """A stub Open-Meteo server that immediately returns a forecast, or 30 days of history per unit of `size`."""

    def __init__(self, size: int) -> None:
        super().__init__(("127.0.0.1", 0), _WeatherHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        rows = (f"{START + timedelta(hours=hour):%Y-%m-%dT%H:%M},{hour % 24}\n" for hour in range(720 * size))
        header = "latitude,longitude,elevation,utc_offset_seconds\n1,2,3,0\n\ntime,temperature_2m (°C)\n"
        self.history = "".join([header, *rows]).encode()
        times = [(int(time.time()) // 3600 + hour) * 3600 for hour in range(48)]
        self.forecast = json.dumps({"hourly": {"time": times, "temperature_2m": [5.0] * 48}}).encode()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _WeatherHandler(BaseHTTPRequestHandler):
    server: WeatherStub

    def do_GET(self) -> None:
        body = self.server.history if "archive" in self.path else self.server.forecast
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    @override
    def log_message(self, *_: object) -> None:
        pass
