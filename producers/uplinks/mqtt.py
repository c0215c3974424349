"""Consume messages from an MQTT broker, with a persistent session and manual acknowledgement."""

import asyncio
import logging
import queue
import ssl
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode
from pydantic import AfterValidator, FilePath, SecretStr, model_validator

from ...pipeline.config import EnvironmentSettings
from ...pipeline.errors import HeadlandError
from ...pipeline.text import format_list
from .messages import SourceMessage

UPLINK_TOPICS = ("application/+/device/+/event/up", "v3/+/devices/+/up")  # of ChirpStack and The Things Stack
DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
CONNECT_TIMEOUT_S = 20.0
MAX_QUEUE_SIZE = 50_000  # at QoS 0 the broker does not wait for acknowledgements, so messages accumulate
# The broker withholds QoS 1 messages while the bridge is offline or is not acknowledging, and does not say how long.
MAX_ACKNOWLEDGEMENT_DELAY_S = 60.0  # a longer delay starts a backlog, as a new connection does
BACKLOG_IDLE_S, MAX_BACKLOG_S = 0.5, 60.0  # it ends when the broker pauses, and on a busy broker after the maximum
_MAX_BATCH_SIZE = 1_000
_POLL_TIMEOUT_S = 0.2

log = logging.getLogger(__name__)


def _validate_broker_url(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError("keep secrets out of the URL; set HEADLAND_MQTT_USERNAME and HEADLAND_MQTT_PASSWORD")
    parts = urlsplit(url)
    with suppress(ValueError):  # non-numeric port
        if parts.scheme in DEFAULT_PORTS and parts.hostname and parts.port != 0 and not parts.path.strip("/"):
            return url
    raise ValueError("expected a URL like mqtt://127.0.0.1:1883, or with mqtts:// for TLS")


class MqttSettings(EnvironmentSettings):
    mqtt: Annotated[str, AfterValidator(_validate_broker_url)]
    mqtt_client_id: str = "headland-bridge"  # identifies the persistent session
    mqtt_username: str | None = None
    mqtt_password: SecretStr | None = None
    mqtt_ca_file: FilePath | None = None
    mqtt_cert_file: FilePath | None = None
    mqtt_key_file: FilePath | None = None

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.mqtt_password and not self.mqtt_username:
            raise ValueError("HEADLAND_MQTT_PASSWORD needs HEADLAND_MQTT_USERNAME")
        if (self.mqtt_ca_file or self.mqtt_cert_file) and not self.mqtt.startswith("mqtts:"):
            raise ValueError("an MQTT certificate needs an address that begins with mqtts://")
        return self


class _Delivery(NamedTuple):
    connection_id: int
    mid: int
    qos: int
    message: SourceMessage


class MqttSource:
    """An `UplinkSource`. paho's network thread reconnects automatically and calls the `_on_` methods."""

    def __init__(self, settings: MqttSettings, topics: Sequence[str] = UPLINK_TOPICS) -> None:
        for topic in topics:
            levels = topic.removesuffix("/#").split("/") if topic != "#" else []
            if not topic or any("#" in level or ("+" in level and level != "+") for level in levels):
                raise HeadlandError(f"{topic!r} is not an MQTT topic filter; + must be a whole level, and # last")
        self._settings, self._topics = settings, topics
        self._queue: queue.Queue[_Delivery] = queue.Queue(MAX_QUEUE_SIZE)
        self._unacknowledged: list[_Delivery] = []
        self._backlog_end_s = self._last_activity_s = 0.0  # monotonic
        self._last_arrival_s, self._has_backlog, self._has_warned_of_qos = 0.0, False, False
        self._handshake_done, self._error = threading.Event(), ""
        self._connection_id = 0
        self._is_connected = self._is_subscribed = self._is_stopping = False
        self._client = Client(CallbackAPIVersion.VERSION2, settings.mqtt_client_id, False, manual_ack=True)
        self._client.reconnect_delay_set(1, 10)
        self._client.on_connect, self._client.on_disconnect = self._on_connect, self._on_disconnect
        self._client.on_subscribe, self._client.on_message = self._on_subscribe, self._on_message

    def __str__(self) -> str:
        return f"{format_list(self._topics, 3)} at {self._settings.mqtt}"

    async def __aenter__(self) -> Self:
        settings, address = self._settings, urlsplit(self._settings.mqtt)
        password = settings.mqtt_password.get_secret_value() if settings.mqtt_password else None
        self._client.username_pw_set(settings.mqtt_username, password)
        try:
            if address.scheme == "mqtts":
                context = ssl.create_default_context(cafile=settings.mqtt_ca_file)
                if settings.mqtt_cert_file:
                    context.load_cert_chain(settings.mqtt_cert_file, settings.mqtt_key_file)
                self._client.tls_set_context(context)
            self._client.connect(str(address.hostname), address.port or DEFAULT_PORTS[address.scheme])
        except (OSError, UnicodeError) as error:
            raise HeadlandError(f"cannot reach the MQTT broker at {settings.mqtt}: {error}") from None
        self._client.loop_start()
        if not await asyncio.to_thread(self._handshake_done.wait, CONNECT_TIMEOUT_S):
            self._error = "timed out; check the port, whether it needs mqtts://, and --topic"
        if self._error:
            await self.__aexit__()
            self._raise_if_failed()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()
        self._client.disconnect()
        await asyncio.to_thread(self._client.loop_stop)

    def stop(self) -> None:
        self._is_stopping = True

    async def poll(self) -> list[SourceMessage]:
        self._raise_if_failed()
        self._unacknowledged = []
        with suppress(queue.Empty):
            self._unacknowledged.append(await asyncio.to_thread(self._queue.get, timeout=_POLL_TIMEOUT_S))
            while len(self._unacknowledged) < _MAX_BATCH_SIZE:
                self._unacknowledged.append(self._queue.get_nowait())
        if any(delivery.qos for delivery in self._unacknowledged):
            self._last_activity_s = time.monotonic()
        elif self._is_subscribed and time.monotonic() > self._last_activity_s + BACKLOG_IDLE_S:
            self._backlog_end_s = 0.0
        return [delivery.message for delivery in self._unacknowledged]

    async def acknowledge(self) -> None:
        if any(delivery.qos for delivery in self._unacknowledged):
            if (now_s := time.monotonic()) > self._last_activity_s + MAX_ACKNOWLEDGEMENT_DELAY_S:
                self._backlog_end_s = now_s + MAX_BACKLOG_S
            self._last_activity_s = now_s
        for connection_id, mid, qos, _ in self._unacknowledged:
            # After a reconnection, `mid` may identify another message. The broker redelivers this one anyway.
            if connection_id == self._connection_id:
                self._client.ack(mid, qos)

    def _raise_if_failed(self) -> None:
        if self._error:
            raise HeadlandError(f"the MQTT broker at {self._settings.mqtt} {self._error}")

    def _on_connect(self, client: Client, userdata: object, flags: object, reason_code: ReasonCode, *_: object) -> None:
        if not reason_code.is_failure:
            self._is_connected, self._has_backlog = True, False
            self._backlog_end_s = time.monotonic() + MAX_BACKLOG_S
            client.subscribe([(topic, 1) for topic in self._topics])
        elif reason_code != "Server unavailable":
            hint = "check HEADLAND_MQTT_USERNAME and HEADLAND_MQTT_PASSWORD"
            self._error = f"refused the connection ({reason_code}); {hint}"
            self._handshake_done.set()

    def _on_subscribe(self, client: Client, userdata: object, mid: int, codes: list[ReasonCode], *_: object) -> None:
        if all(code.is_failure for code in codes):
            self._error = f"refused the subscription to {format_list(self._topics, 3)}; give another with --topic"
        elif self._handshake_done.is_set():
            log.warning("reconnected to the MQTT broker")
        else:
            for topic, code in zip(self._topics, codes, strict=False):
                if code.is_failure and topic not in UPLINK_TOPICS:  # a network server allows only its own
                    log.warning("the MQTT broker refused the subscription to %s", topic)
        if not self._has_backlog:  # a session's queued messages precede the answer to a subscription
            self._backlog_end_s = 0.0
        self._last_activity_s, self._is_subscribed = time.monotonic(), True
        self._handshake_done.set()

    def _on_disconnect(self, *_: object) -> None:
        self._connection_id += 1
        if self._is_connected and not self._is_stopping:
            log.warning("MQTT disconnected; reconnecting. Each bridge needs a unique HEADLAND_MQTT_CLIENT_ID")
        self._is_connected = self._is_subscribed = False

    def _on_message(self, client: Client, userdata: object, message: MQTTMessage) -> None:
        # A broker grants the QoS that was requested, but delivers at the publisher's if that is lower.
        if message.qos == 0 and not self._has_warned_of_qos:
            self._has_warned_of_qos = True
            log.warning("%r arrives with QoS 0, so such messages are lost while the bridge is offline", message.topic)
        is_queued = message.qos > 0 and time.monotonic() < self._backlog_end_s
        self._has_backlog |= is_queued
        # Distinct to the millisecond, since a worker drops a sensor's second reading at one time.
        self._last_arrival_s = round(max(time.time(), min(self._last_arrival_s + 0.001, time.time() + 1)), 3)
        published_s = None if is_queued or message.retain else self._last_arrival_s
        received = SourceMessage(bytes(message.payload), message.topic, published_s, bool(message.retain))
        while not self._is_stopping:
            with suppress(queue.Full):
                self._queue.put(
                    _Delivery(self._connection_id, message.mid, message.qos, received), timeout=_POLL_TIMEOUT_S
                )
                return
