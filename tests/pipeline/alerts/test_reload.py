"""A routes file that changes while a worker and the web service run."""

import pytest
import yaml
from integration import wait_until
from web_service import run_web_service
from webhook import SECRET

from headland.flows.live.alerts import open_routing_source
from headland.pipeline.alerts import reload
from headland.pipeline.config import Services

BROKEN_AIR = [{"air": value} for value in (9.0, 9.1, -127, -127, -127, -127)]


def write_routes(path, webhook, *names):
    routes = [{"name": name, "url": webhook.get_url(name)} for name in names]
    path.write_text(yaml.safe_dump({"gather": "0.2s", "routes": routes}))


def test_routes_reload_and_an_invalid_file_keeps_the_previous_ones(stack, tmp_path, webhook):
    write_routes(path := tmp_path / "routes.yaml", webhook, "kept", "removed")
    with run_web_service(stack, tmp_path, alerts=str(path)) as service:

        def get_route_names():
            return [route["name"] for route in service.get_json("setup")["routes"]]

        def count_alerts(route, farm):
            return sum(farm in message["title"] + message["message"] for message in webhook.get_messages(route))

        (worker,) = service.harness.workers
        service.publish_farm("first-farm", BROKEN_AIR)
        wait_until(lambda: count_alerts("kept", "first-farm") and count_alerts("removed", "first-farm"), "the alerts")
        write_routes(path, webhook, "kept", "added")
        wait_until(lambda: count_alerts("added", "first-farm"), "the open finding on the new route")
        wait_until(lambda: get_route_names() == ["kept", "added"], "the web service to reload")

        path.write_text(f"routes:\n  - name: kept\n    ulr: {webhook.get_url('kept')}\n")
        worker.wait_for_log_line(f"the previous alert routes still apply: {path}:3: unknown key 'ulr'")
        wait_until(
            lambda: "unknown key" in (service.get_json("setup")["routes_error"] or ""), "the web service's error"
        )
        assert "The previous routes still apply" in service.client.get("/setup").text
        grower = service.connect(service.create_token(["first-farm"], "read"))
        assert grower.get("/api/v1/setup").json()["routes_error"] is None
        service.publish_farm("second-farm", BROKEN_AIR)
        wait_until(lambda: count_alerts("kept", "second-farm") and count_alerts("added", "second-farm"), "the alerts")
        assert get_route_names() == ["kept", "added"]
        assert webhook.get_titles("kept").count("Alert routes not reloaded") == 1
        assert (count_alerts("kept", "first-farm"), count_alerts("removed", "second-farm")) == (1, 0)
        assert SECRET not in worker.log + service.process.log + str(webhook.received)

        write_routes(path, webhook, "kept")
        wait_until(lambda: get_route_names() == ["kept"], "the corrected file")
        assert service.get_json("setup")["routes_error"] is None


@pytest.mark.parametrize("content", [None, b"", b"\xff\xfe", b"routes: []", b"routes: [{name: a, url: 'nothing://'}]"])
def test_a_file_applies_only_once_it_is_stable_and_valid(tmp_path, webhook, monkeypatch, content):
    monkeypatch.setattr(reload, "POLL_INTERVAL_S", 0)
    write_routes(path := tmp_path / "routes.yaml", webhook, "old")
    source = open_routing_source(Services(alerts=str(path)))

    def poll_names():
        source.poll()
        return [route.name for route in source.routing.routes]

    path.unlink() if content is None else path.write_bytes(content)
    assert (poll_names(), poll_names(), source.error.startswith(str(path))) == (["old"], ["old"], True)
    write_routes(path, webhook, "half")
    assert poll_names() == ["old"]
    write_routes(path, webhook, "half", "whole")
    assert (poll_names(), poll_names(), source.error) == (["old"], ["half", "whole"], None)
