"""Credentials, scopes, cross-site requests and limits, against real servers."""

import gzip
import re
import time

import pytest
from integration import wait_until

from headland.flows.web import limits
from headland.flows.web.errors import RateLimitError
from headland.pipeline.model.times import to_datetime

ROWS = [{"air": 20 + index / 10, "humidity": 50 + index, "soil": -127} for index in range(8)]


def list_operations(web):
    paths = web.client.get("/openapi.json").json()["paths"]
    return [(method, re.sub(r"{.*}", "x", path)) for path, methods in paths.items() for method in methods]


def test_only_the_health_check_needs_no_credential(web):
    operations = [*list_operations(web), ("get", "/openapi.json"), ("get", "/ping")]
    assert len(operations) > 25
    for client in (web.connect(), web.connect("0" * 24)):
        statuses = {path: client.request(method, path, json={}).status_code for method, path in operations}
        assert {path: status for path, status in statuses.items() if status != 401} == {
            "/healthz": 200,
            "/api/v1/alert/x": 403,
        }


def test_a_grower_sees_and_changes_no_other_farm(web):
    web.publish_farm("mine", ROWS)
    web.publish_farm("theirs", [row | {"extra": 1} for row in ROWS])
    detail = web.wait_for_farm("theirs", lambda detail: len(detail["open_findings"]) == 2, "the findings")
    finding_id, grower = detail["open_findings"][0]["id"], web.connect(web.create_token(["mine"], "read", "act"))
    assert [farm["farm"] for farm in grower.get("/api/v1/farms").json()["farms"]] == ["mine"]
    assert grower.get("/api/v1/setup").json()["sensors"] == []
    for path in ("farm", "sensor", "finding", "setup"):
        response = grower.get(f"/api/v1/{path}", params={"farm": "theirs", "sensor": "air", "id": finding_id})
        assert (response.status_code, response.json()["error"]) == (404, "there is no farm 'theirs'")
    for action in ("acknowledge", "mute", "unmute", "false-alarm"):
        for farm in ("theirs", "mine"):
            assert grower.post(f"/api/v1/finding/{action}", json={"farm": farm, "id": finding_id}).status_code == 404
    row = {"farm": "theirs", "sensor": "soil"}
    assert grower.post("/api/v1/sensor/replaced", json=row).status_code == 404
    assert grower.post("/api/v1/sensor/confirm", json=row | {"quantity": "other", "unit": ""}).status_code == 404


def test_each_scope_permits_only_its_own_requests(web):
    web.publish_farm("scoped", ROWS)
    for scope, expected in {"read": [200, 403, 403], "act": [403, 200, 403], "ingest": [403, 403, 204]}.items():
        client = web.connect(web.create_token(["scoped"], scope))
        responses = [
            client.get("/api/v1/farm", params={"farm": "scoped"}),
            client.post("/api/v1/sensor/replaced", json={"farm": "scoped", "sensor": "air"}),
            client.post("/write", content="humidity value=50"),
        ]
        assert [response.status_code for response in responses] == expected, scope


def test_a_revoked_or_expired_token_is_refused(web):
    (created,) = web.harness.run_json_command("token", "create", "Robin", "--farm", "any")
    browser = web.connect()
    response = browser.get(created["sign_in_url"])
    assert (response.status_code, "HttpOnly" in response.headers["set-cookie"]) == (303, True)
    assert browser.get("/api/v1/token").json()["name"] == "Robin"
    assert created["token"] not in web.harness.run_command("token", "list").stdout
    assert not any(
        created["token"].encode() in record.key + record.value for record in web.harness.read_records("tokens")
    )
    web.harness.run_json_command("token", "revoke", "Robin")
    wait_until(lambda: browser.get("/api/v1/token").status_code == 401, "the revocation", timeout_s=20)
    expired = web.create_token(None, "read", expires=to_datetime(time.time() - 1))
    assert web.connect(expired).get("/api/v1/token").status_code == 401


def test_a_cookie_acts_only_for_the_applications_own_pages(web):
    web.publish_farm("cookie", ROWS)
    browser = web.connect()
    browser.get("/sign-in", params={"token": web.token})

    def get_status(**headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        body = {"farm": "cookie", "sensor": "air"}
        return browser.post("/api/v1/sensor/replaced", json=body, headers=headers).status_code

    assert get_status(origin=web.url) == get_status(sec_fetch_site="same-origin") == 200
    assert get_status(origin="http://127.0.0.1:1") == get_status(origin="null") == 403
    assert get_status(sec_fetch_site="same-site") == get_status(sec_fetch_site="cross-site", origin=web.url) == 403
    assert browser.get("/weatherstation/updateweatherstation.php?ID=cookie&tempf=1").status_code == 401


def test_no_secret_reaches_the_log_or_the_metrics(web):
    token, client = web.create_token(["logged"], "ingest"), web.connect()
    for secret in (token, token[:-1]):
        client.get("/weatherstation/updateweatherstation.php", params={"PASSWORD": secret, "tempf": "50"})
        client.post(f"/ecowitt/{secret}", content="tempf=warm")
        client.post("/write", params={"p": secret}, content="broken")
        client.get(f"/missing/{secret}", params={"token": secret})
        client.get(f"/ecowitt/{secret}", headers={"Connection": "Upgrade", "Upgrade": "websocket"})
    assert token[:-1] not in web.process.log + web.client.get("/metrics").text
    assert "Traceback" not in web.process.log


def test_a_body_over_its_limit_is_refused(web):
    assert web.client.post("/api/v1/finding/mute", content=b" " * (limits.MAX_BODY_BYTES + 1)).status_code == 413
    comment = b"#" * limits.MAX_UPLOAD_BYTES
    assert web.client.post("/write", content=comment).status_code == 204
    assert web.client.post("/write", content=iter([comment, b"#"])).status_code == 413
    compressed = gzip.compress(comment + b"#")
    assert web.client.post("/write", content=compressed, headers={"Content-Encoding": "gzip"}).status_code == 413


def test_a_rate_limit_applies_to_one_token_only(web):
    client, body = web.connect(web.create_token(["busy"], "act")), {"farm": "busy", "sensor": "(farm)"}
    responses = (client.post("/api/v1/sensor/replaced", json=body) for _ in range(10 * limits.ACTION_RATE.burst))
    assert next(response for response in responses if response.status_code != 400).status_code == 429
    assert web.client.post("/api/v1/sensor/replaced", json=body).status_code == 400


def test_a_bucket_refills_at_its_rate(monkeypatch):
    buckets, rate, clock_s = limits.TokenBuckets(), limits.Rate("calls", 2, 3), [0.0]
    monkeypatch.setattr(limits, "time", type("Clock", (), {"monotonic": lambda: clock_s[0]}))
    for time_s, allowed_count in ((0, 3), (1, 2), (100, 3)):
        clock_s[0] = time_s
        for _ in range(allowed_count):
            buckets.consume(rate, "key")
        with pytest.raises(RateLimitError, match="2 a second"):
            buckets.consume(rate, "key")
