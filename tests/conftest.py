from pathlib import Path

import pytest
from browser import browser, open_page  # noqa: F401
from hypothesis import settings
from influx2 import influx2  # noqa: F401
from integration import harness  # noqa: F401
from schema_registry import registry  # noqa: F401
from servers import stack  # noqa: F401
from weather_server import weather_server  # noqa: F401
from webhook import webhook  # noqa: F401

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The directory of real records and exams, beside the repository."""
    directory = Path(__file__).parents[2] / "shared"
    if not directory.is_dir():
        pytest.skip("the real records in ../shared are not here")
    return directory
