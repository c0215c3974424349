"""Real Kafka and InfluxDB servers for tests, started by the local launcher."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from headland.deploy.local.install import InstallError
from headland.deploy.local.servers import find_free_port
from headland.deploy.local.stack import Stack


@contextmanager
def running_servers(only=None, **settings):
    """Yield a temporary `Stack(**settings)` that runs both servers, or the one named `only`, and no worker."""
    with tempfile.TemporaryDirectory(prefix="headland-stack-") as home:
        stack = Stack(Path(home), find_free_port(), find_free_port(), **settings)
        try:
            try:
                stack.start(only) if only else stack.up(workers=0)
            except InstallError as error:
                abort_test = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
                abort_test(f"cannot install the servers: {error}")
            yield stack
        finally:
            stack.down()


@pytest.fixture(scope="session")
def stack():
    """Both servers, shared by all tests. A test that stops one must restart it."""
    with running_servers() as servers:
        yield servers
