"""`headland worker` and `bridge`, the long-running Kafka clients, and `dead-letters` for the rejected messages."""

import logging
from pathlib import Path
from typing import Annotated
lazy import asyncio
lazy import os
lazy from base64 import b64encode

import typer

from .options import AsJson, Encoding, print_json, print_result
from .services import InfluxUrl, KafkaAddress, find_services
lazy from ...detectors.registry import BUILT_IN_PACKAGE, load_detectors
lazy from ...pipeline.config import Services
lazy from ...pipeline.kafka.clients import translate_kafka_errors
lazy from ...pipeline.kafka.dead_letters import open_dead_letter_queue
lazy from ...pipeline.mapping.registry import SchemaRegistry
lazy from ...pipeline.model.times import format_iso
lazy from ...producers.files.options import ReadOptions
lazy from ...producers.files.parse.catalog import read_sensors
lazy from ...producers.uplinks.bridge import format_counts, retry_dead_letters, run_bridge
lazy from ...producers.uplinks.devices import Devices
lazy from ...producers.uplinks.kafka import KafkaSource
lazy from ...producers.uplinks.mqtt import UPLINK_TOPICS, MqttSettings, MqttSource
lazy from ...producers.uplinks.translator import Translator
lazy from ..live.serve import serve_worker


def run_worker(kafka_address: KafkaAddress = None, influx_url: InfluxUrl = None) -> None:
    """Read observations from Kafka, run the detectors, and store the results in InfluxDB.

    Start more workers to scale out. SIGTERM or Ctrl-C saves a checkpoint and exits. HEADLAND_* variables set security
    and retention (docs/reference/settings.md). With HEADLAND_ALERTS it also sends alerts (docs/how-to/send-alerts.md).

    Example: headland worker --kafka-address 127.0.0.1:9092 --influx-url http://127.0.0.1:8086
    """
    # Workers scale horizontally. On batches this small, the overhead of polars' threads exceeds their gain.
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    log = start_logging()
    for loaded in load_detectors():
        if loaded.package != BUILT_IN_PACKAGE:
            log.info("loaded the detector %s from %s %s", loaded.detector.name, loaded.package, loaded.version)
    serve_worker(find_services(kafka_address, influx_url))


def handle_dead_letters(
    resend: Annotated[bool, typer.Option("--resend", help="Send them through the pipeline again.")] = False,
    discard: Annotated[bool, typer.Option("--discard", help="Remove them without resending.")] = False,
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """List the messages that workers rejected, with the reasons.

    With --json, each message is one line, with its original bytes in base64.

    Example: headland dead-letters --resend
    """
    if resend and discard:
        raise typer.BadParameter("choose --resend or --discard")
    services = find_services(kafka_address)
    with translate_kafka_errors(services):
        asyncio.run(_clear_queue(services, resend, as_json) if resend or discard else _print_queue(services, as_json))


async def _clear_queue(services: Services, resend: bool, as_json: bool) -> None:
    async with open_dead_letter_queue(services) as queue:
        count, action = await queue.clear(resend), "resent" if resend else "discarded"
    print_result({action: count}, f"{count} {action}", as_json)


async def _print_queue(services: Services, as_json: bool) -> None:
    count = 0
    async with open_dead_letter_queue(services) as queue:
        async for letter in queue.read_messages():
            count += 1
            rejected_at, key = format_iso(letter.refused_at), letter.key and letter.key.decode(errors="replace")
            if as_json:
                metadata = {"source": letter.source, "refused": rejected_at, "reason": letter.reason, "key": key}
                print_json(metadata | {"base64": b64encode(letter.value or b"").decode()})
            else:
                print(f"{rejected_at}  {letter.source}  {letter.reason}\n    {letter.value!r:.160}")
    if not as_json:
        print(f"{count} dead letter{'' if count == 1 else 's'}")


def start_bridge(
    sensors: Annotated[
        Path | None, typer.Option(metavar="CSV", help="The catalog, with `field` and either `device` or `topic`.")
    ] = None,
    farm: Annotated[str | None, typer.Option(metavar="NAME", help="The farm to select or to name.")] = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="The mqtt:// or mqtts:// broker.  [default: HEADLAND_MQTT]")
    ] = None,
    topics: Annotated[
        list[str] | None,
        typer.Option("--topic", metavar="FILTER", help="An MQTT topic.  [default: those that the catalog needs]"),
    ] = None,
    kafka_topic: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read this Kafka topic, instead of MQTT.")
    ] = None,
    retry: Annotated[
        bool, typer.Option("--retry-dead-letters", help="Publish the dead letters that now decode, and exit.")
    ] = False,
    encoding: Encoding = "utf-8-sig",
    kafka_address: KafkaAddress = None,
    as_json: AsJson = False,
) -> None:
    """Convert the messages of an MQTT broker or a Kafka topic into observations.

    The catalog maps LoRaWAN uplinks and any topic's fields to sensors. Telegraf's formats need none. Runs until SIGTERM
    or Ctrl-C. HEADLAND_MQTT_PASSWORD holds the broker's password (docs/reference/settings.md).

    \b
    Examples:
      headland bridge --sensors sensors.csv --mqtt mqtt://127.0.0.1:1883
      headland bridge --sensors sensors.csv --kafka-topic chirpstack
      headland bridge --kafka-topic telegraf --farm alder-brook
    """
    source_count = sum(map(bool, (mqtt or topics, kafka_topic, retry)))
    if source_count > 1 or not (kafka_topic or retry or mqtt or os.environ.get("HEADLAND_MQTT")):
        raise typer.BadParameter("give one of --mqtt URL, --kafka-topic NAME and --retry-dead-letters")
    if not (sensors or topics or kafka_topic or retry):
        raise typer.BadParameter("give --sensors, or a --topic whose messages need no catalog")

    start_logging()
    devices = Devices(read_sensors(sensors, ReadOptions(encoding=encoding)) if sensors else None, farm)
    services = find_services(kafka_address)
    translator = Translator(devices, SchemaRegistry(services))
    if retry:
        retry_dead_letters(translator, services)
    elif kafka_topic:
        run_bridge(KafkaSource(services, kafka_topic), translator, services)
    else:
        topics = topics or [*devices.topics, *(UPLINK_TOPICS if devices.has_uplinks else ())]
        run_bridge(MqttSource(MqttSettings.from_environment(mqtt=mqtt), topics), translator, services)
    if as_json:
        print_json({outcome.replace(" ", "_"): count for outcome, count in translator.counts.items()})
    elif retry:
        print(f"Retried; {format_counts(translator)}. `headland dead-letters --discard` removes them from the queue.")


def start_logging() -> logging.Logger:
    """Log to stderr at INFO level, for a long-running command."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log = logging.getLogger("headland")
    log.setLevel(logging.INFO)
    return log
