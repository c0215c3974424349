import pytest
from web_service import run_web_service
from webhook import Webhook

ROUTES = """\
gather: 1s
routes:
  - {{name: office, url: "{office}"}}
  - {{name: sam, url: "{sam}", farms: ["sam-*"]}}
"""


@pytest.fixture(scope="session")
def receiver():
    server = Webhook()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="session")
def web(stack, receiver, tmp_path_factory):
    """One service and one worker for all tests, each of which uses farms of its own."""
    directory = tmp_path_factory.mktemp("web")
    routes = directory / "routes.yaml"
    routes.write_text(ROUTES.format(office=receiver.get_url("office"), sam=receiver.get_url("sam")))
    with run_web_service(stack, directory, alerts=str(routes)) as service:
        yield service
