"""Loading settings from flags, variables and defaults."""

import os
import traceback

import pytest

from headland.pipeline.config import FOREVER, Services
from headland.pipeline.errors import HeadlandError

SECRET = "s3cret-w0rd"


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("HEADLAND_")]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize(
    ("default", "variable", "flag", "expected"),
    [
        ("default", "variable", "flag", "flag"),
        ("default", "variable", None, "variable"),
        ("default", "variable", "", "variable"),
        ("default", "", None, "default"),
        ("", "", "", "headland"),
    ],
)
def test_flag_overrides_variable_overrides_default_unless_empty(monkeypatch, default, variable, flag, expected):
    monkeypatch.setenv("HEADLAND_KAFKA_PREFIX", variable)
    assert Services.from_environment({"kafka_prefix": default}, kafka_prefix=flag).kafka_prefix == expected


def test_variables_are_parsed_by_field_type_and_never_as_json(monkeypatch):
    variables = {"KAFKA_PARTITIONS": "3", "QUIET_AFTER": "2h", "KAFKA_RETENTION": "forever", "UNRELATED": "x"}
    for name, value in (variables | {"INFLUX_USERNAME": "null", "INFLUX_PASSWORD": '"[1]"'}).items():
        monkeypatch.setenv(f"HEADLAND_{name}", value)
    services = Services.from_environment()
    assert (services.kafka_partitions, services.quiet_after, services.kafka_retention) == (3, 7200, FOREVER)
    assert (services.influx_username, services.influx_password.get_secret_value()) == ("null", '"[1]"')


def test_the_constructor_ignores_the_environment(monkeypatch):
    expected = Services(kafka_partitions=3)
    for name in ("HEADLAND_INFLUX_TOKEN", "INFLUX_TOKEN", "HEADLAND_KAFKA", "KAFKA"):
        monkeypatch.setenv(name, SECRET)
    assert Services(kafka_partitions=3) == Services.model_validate({"kafka_partitions": 3}) == expected


def test_dotenv_files_and_unprefixed_variables_are_ignored(monkeypatch, tmp_path):
    (tmp_path / ".env").write_text("HEADLAND_KAFKA_PREFIX=dotenv\nKAFKA_PREFIX=dotenv\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KAFKA_PREFIX", "unprefixed")
    assert Services.from_environment().kafka_prefix == Services().kafka_prefix == "headland"


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("INFLUX_URL", f"http://me:{SECRET}@127.0.0.1:8086", "^HEADLAND_INFLUX_URL: keep secrets out"),
        ("INFLUX_TOKEN", f"{SECRET}\nmore", "^HEADLAND_INFLUX_TOKEN: it has a character"),
        ("KAFKA", f"me:{SECRET}@127.0.0.1:9092", "^HEADLAND_KAFKA: write it as host:port"),
        ("KAFKA_PASSWORD", SECRET, "^HEADLAND_KAFKA_USERNAME and _PASSWORD go together"),
        ("KAFKA_RETENTION", "a while", "^HEADLAND_KAFKA_RETENTION: cannot read"),
        ("KAFKA_PARTITIONS", SECRET, "^HEADLAND_KAFKA_PARTITIONS: Input should be a valid integer"),
    ],
)
def test_an_error_names_the_variable_and_omits_secrets(monkeypatch, name, value, expected):
    monkeypatch.setenv(f"HEADLAND_{name}", value)
    with pytest.raises(HeadlandError, match=expected) as error:
        Services.from_environment()
    assert SECRET not in "".join(traceback.format_exception(error.value))
