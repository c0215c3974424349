"""A real MQTT broker on loopback, with password authentication and an additional TLS listener."""

import getpass
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
from integration import wait_until
from paho.mqtt import publish

from headland.deploy.local.servers import find_free_port

USERNAME, PASSWORD = "orchard@ttn", "NNSXS.s3cret-key"


class Mosquitto:
    def __init__(self, program, directory):
        self._program, self._directory = program, directory
        self.port, tls_port = find_free_port(), find_free_port()
        self.url, self.tls_url = f"mqtt://127.0.0.1:{self.port}", f"mqtts://127.0.0.1:{tls_port}"
        self.certificate, key, passwords = directory / "broker.pem", directory / "broker.key", directory / "passwords"
        request = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
        request += ["-subj", "/CN=broker", "-addext", "subjectAltName=IP:127.0.0.1"]
        request += ["-keyout", key, "-out", self.certificate]
        for command in (request, ["mosquitto_passwd", "-c", "-b", passwords, USERNAME, PASSWORD]):
            subprocess.run(command, check=True, capture_output=True)
        (directory / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npassword_file {passwords}\n"
            f"persistence true\npersistence_location {directory}/\n"
            f"listener {self.port} 127.0.0.1\n"
            f"listener {tls_port} 127.0.0.1\ncertfile {self.certificate}\nkeyfile {key}\n"
        )

    def start(self):
        with (self._directory / "mosquitto.log").open("ab") as log:
            self._process = subprocess.Popen([self._program, "-c", self._directory / "mosquitto.conf"], stderr=log)
        wait_until(self._is_listening, "Mosquitto")

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def publish(self, topic, *payloads, qos=1, retain=False):
        messages = [(topic, payload, qos, retain) for payload in payloads]
        publish.multiple(messages, "127.0.0.1", self.port, auth={"username": USERNAME, "password": PASSWORD})

    def _is_listening(self):
        assert self._process.poll() is None, (self._directory / "mosquitto.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def run_mosquitto(directory):
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        skip_or_fail = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        skip_or_fail("no MQTT broker: install Mosquitto (on Debian: sudo apt install mosquitto)")
    broker = Mosquitto(program, directory)
    broker.start()
    try:
        yield broker
    finally:
        broker.stop()
