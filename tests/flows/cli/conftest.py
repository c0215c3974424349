import pytest
from integration import IntegrationHarness


@pytest.fixture(scope="module")
def live(stack, tmp_path_factory):
    """A harness with one running worker, shared by the tests of a module."""
    harness = IntegrationHarness(stack, tmp_path_factory.mktemp("live"))
    harness.start_worker()
    yield harness
    harness.close()
