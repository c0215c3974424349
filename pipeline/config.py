"""Settings for Kafka, InfluxDB and alerts. The variable `HEADLAND_<FIELD NAME>` sets each field."""

import re
from typing import Annotated, Any, Literal, Self, override
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, PydanticBaseSettingsSource, SettingsConfigDict

from .errors import HeadlandError, format_validation_error
from .model.times import DAY_S, HOUR_S, MINUTE_S, parse_duration_s

FOREVER = 0.0


def _parse_seconds(value: object) -> object:
    try:
        return value if not isinstance(value, str) else FOREVER if value == "forever" else parse_duration_s(value)
    except HeadlandError as error:
        raise ValueError(str(error)) from None


def _validate_brokers(addresses: str) -> str:
    for address in addresses.split(","):
        host, _, port = address.strip().rpartition(":")
        if not host or "/" in host or "@" in host or not port.isdigit() or int(port) > 65535:
            raise ValueError("write it as host:port, with commas between brokers")
    return addresses


def _validate_influx_url(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError("keep secrets out of the URL; set HEADLAND_INFLUX_TOKEN, or _USERNAME and _PASSWORD")
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise ValueError("write it like http://127.0.0.1:8086")
    return url.rstrip("/")


def _validate_registry_url(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError("keep secrets out of the URL; set HEADLAND_SCHEMA_REGISTRY_USERNAME and _PASSWORD")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[!-~]*)?", url, re.ASCII):
        raise ValueError("write it like http://127.0.0.1:8081")
    return url.rstrip("/")


def _validate_web_url(url: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+/?", url, re.ASCII):
        raise ValueError("write it like https://farm.example.org, with no path")
    return url.rstrip("/")


def _validate_header_value(secret: SecretStr) -> SecretStr:
    """Reject the value here, since an HTTP library would include it in its error message."""
    text = secret.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("it has a character that an HTTP header cannot carry")
    return SecretStr(text)


def _validate_heartbeat_url(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"https?://[^\s/@]+(/[!-~]*)?", secret.get_secret_value()):
        raise ValueError("write it like https://hc-ping.com/your-key")
    return secret


Seconds = Annotated[float, BeforeValidator(_parse_seconds)]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$")]


class EnvironmentSettings(BaseSettings):
    """Only `from_environment` reads the environment: the constructor uses its arguments alone."""

    model_config = SettingsConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @classmethod
    @override
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[PydanticBaseSettingsSource, ...]:
        return (sources["init_settings"],)

    @classmethod
    def from_environment(cls, defaults: dict[str, Any] | None = None, **flags: Any) -> Self:
        """`flags` override `HEADLAND_*` variables, which override `defaults`. Empty values are ignored."""
        layers = defaults or {}, EnvSettingsSource(cls, env_prefix="HEADLAND_", env_ignore_empty=True)(), flags
        try:
            return cls(**{name: value for layer in layers for name, value in layer.items() if value})
        except ValidationError as error:
            name, _, problem = (message := format_validation_error(error)).partition(": ")
            if name in cls.model_fields:
                message = f"HEADLAND_{name.upper()}: {problem}"
            raise HeadlandError(message) from None


class Services(EnvironmentSettings):
    kafka: Annotated[str, AfterValidator(_validate_brokers)] = "127.0.0.1:9092"
    kafka_prefix: Identifier = "headland"  # of the topics and the consumer group
    kafka_partitions: Annotated[int, Field(ge=1)] = 12  # applies when the topics are created
    kafka_retention: Seconds | None = None  # None leaves existing topics unchanged
    kafka_session_timeout: Annotated[Seconds, Field(gt=0)] = 10.0  # until a failed worker's farms are reassigned
    # Kafka's clients refresh their partition counts every five minutes by default.
    kafka_repartition_grace: Annotated[Seconds, Field(gt=0)] = 6 * MINUTE_S
    kafka_security: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None

    schema_registry_url: Annotated[str, AfterValidator(_validate_registry_url)] | None = None
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None

    influx_url: Annotated[str, AfterValidator(_validate_influx_url)] = "http://127.0.0.1:8086"
    influx_database: Identifier = "headland"
    influx_retention: Seconds | None = None  # None leaves a database unchanged, and gives a new one no limit
    influx_token: Annotated[SecretStr, AfterValidator(_validate_header_value)] | None = None
    influx_username: str | None = None
    influx_password: SecretStr | None = None
    influx_ca_file: FilePath | None = None

    run_retention: Annotated[Seconds, Field(gt=0)] = 7 * DAY_S  # of an idle run's state, and of a drill's data
    quiet_after: Annotated[Seconds, Field(gt=0)] = HOUR_S / 2  # until an idle live farm's clock advances

    alerts: SecretStr | None = None  # Apprise URLs, or the path of a routes file
    web_url: Annotated[str, AfterValidator(_validate_web_url)] | None = None  # as a browser reaches `headland web`
    heartbeat_url: Annotated[SecretStr, AfterValidator(_validate_heartbeat_url)] | None = None
    heartbeat_every: Annotated[Seconds, Field(gt=0)] = 60.0

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        if not self.kafka_security.startswith("SASL") == bool(self.kafka_username) == bool(self.kafka_password):
            raise ValueError("HEADLAND_KAFKA_USERNAME and _PASSWORD go together with HEADLAND_KAFKA_SECURITY=SASL_SSL")
        if (self.kafka_ca_file or self.kafka_cert_file) and not self.kafka_security.endswith("SSL"):
            raise ValueError("a Kafka certificate needs HEADLAND_KAFKA_SECURITY=SSL or SASL_SSL")
        if bool(self.schema_registry_username) != bool(self.schema_registry_password):
            raise ValueError("HEADLAND_SCHEMA_REGISTRY_USERNAME and _PASSWORD go together")
        if self.influx_retention and self.influx_retention < HOUR_S:
            raise ValueError("HEADLAND_INFLUX_RETENTION must be at least 1h")
        return self


class WebSettings(EnvironmentSettings):
    web_host: str = "127.0.0.1"
    web_port: Annotated[int, Field(ge=1, le=65535)] = 8470
    web_sensors: FilePath | None = None  # a catalog that maps the fields of LoRaWAN webhooks to sensors
