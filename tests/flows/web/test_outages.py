"""What the service answers while a server or the worker is down."""

from integration import wait_until
from servers import running_servers
from web_service import run_web_service


def test_an_upload_succeeds_only_while_kafka_acknowledges_it(tmp_path):
    with running_servers() as stack, run_web_service(stack, tmp_path, has_worker=False) as web:

        def upload_value(value):
            return web.client.post("/write?db=farm", content=f"level value={value}").status_code

        assert upload_value(1) == 204
        assert web.get_json("health")["problems"] == [
            "No worker is running, so readings are not checked and no alert is sent."
        ]
        stack.kill("kafka")
        assert [upload_value(2), upload_value(2)] == [503, 503]
        assert web.connect().get("/healthz").json() == {"kafka": False, "influx": True, "worker": False}
        assert "Kafka is unavailable" in web.get_json("farms")["health"]["problems"][0]
        stack.start("kafka")
        wait_until(lambda: upload_value(3) == 204, "the reconnection")

        stack.kill("influx")
        response = web.client.get("/api/v1/farm", params={"farm": "farm"})
        assert (response.status_code, response.json()["error"]) == (503, "InfluxDB is unavailable")
        wait_until(lambda: web.connect().get("/healthz").status_code == 503, "the failed health check")
        assert upload_value(4) == 204
        web.stop()
        stored = b"".join(record.value for record in web.harness.read_records("observations"))
        assert all(b'"value":%d.0' % value in stored for value in (1, 3, 4))
        assert "Traceback" not in web.process.log
