"""TLS and SASL to a real broker, password authentication to a real InfluxDB, and no secret in the output."""

import subprocess
import urllib.parse
import urllib.request

import pytest
from farms import assess_in_process, make_faulty_fleet
from integration import IntegrationHarness
from servers import running_servers

from headland.deploy.local.servers import find_free_port

SECRET = "s3cret-w0rd"


@pytest.fixture
def secured_harness(tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", find_free_port()
    openssl_command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*openssl_command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    (tmp_path / "store.pem").write_text(key.read_text() + certificate.read_text())
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_grower="{SECRET}";'
    broker = {
        "listeners": f"SECURED://127.0.0.1:{port}",
        "advertised.listeners": f"SECURED://127.0.0.1:{port}",
        "listener.security.protocol.map": "SECURED:SASL_SSL",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.secured.plain.sasl.jaas.config": login,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(tmp_path / "store.pem"),
    }
    with running_servers(kafka_properties=broker, influx_settings={"http": {"auth-enabled": True}}) as stack:
        create_user = {"q": f"CREATE USER grower WITH PASSWORD '{SECRET}' WITH ALL PRIVILEGES"}
        urllib.request.urlopen(f"{stack.influx_url}/query", urllib.parse.urlencode(create_user).encode()).close()
        credentials = {f"{server}_username": "grower" for server in ("kafka", "influx")}
        credentials |= {f"{server}_password": SECRET for server in ("kafka", "influx")}
        tls = {"kafka": f"127.0.0.1:{port}", "kafka_security": "SASL_SSL", "kafka_ca_file": certificate}
        harness = IntegrationHarness(stack, tmp_path, **tls, **credentials)
        yield harness
        harness.close()


def test_secured_servers_work_and_authentication_errors_omit_secrets(secured_harness):
    catalogs, observations = make_faulty_fleet("secured")
    secured_harness.publish([*catalogs, observations])
    worker = secured_harness.start_worker()
    secured_harness.wait_for_zero_lag()
    secured_harness.assert_stored("secured", assess_in_process([*catalogs, observations]))
    assert SECRET not in worker.log + repr(secured_harness.services)
    for command, overrides, cause in (
        ("dead-letters", {"kafka_password": f"not-{SECRET}"}, "password"),
        ("dead-letters", {"kafka_ca_file": ""}, "certificate"),
        ("worker", {"influx_password": f"not-{SECRET}"}, "401"),
    ):
        result = secured_harness.run_command(command, **overrides)
        assert (result.returncode, len(result.stderr.splitlines())) == (1, 1), result.stderr
        assert cause in result.stderr
        assert SECRET not in result.stderr + result.stdout
