from headland.pipeline.http_client import create_http_client


def test_the_proxy_variables_are_honoured(webhook, monkeypatch):
    """The webhook stands in for the proxy, and nothing listens on port 1."""
    monkeypatch.setenv("http_proxy", f"user:pass@127.0.0.1:{webhook.server_port}")
    monkeypatch.setenv("no_proxy", "localhost")
    url = "http://127.0.0.1:1/proxied"
    client = create_http_client(url, timeout_s=5)
    assert client.request("GET", url).status == 200
    assert webhook.get_messages("proxied") == [None]
    assert client.proxy_headers == {"proxy-authorization": "Basic dXNlcjpwYXNz"}
    assert create_http_client(url, 5, use_proxy=False).proxy is None
    assert create_http_client("http://localhost:1/direct", 5).proxy is None
