"""`--kafka` and its related options, for the commands that can publish instead of assessing in process."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal
lazy import secrets
lazy import time
lazy from datetime import UTC, datetime

import typer

from ...pipeline.errors import HeadlandError
from .options import print_result, show_progress
from .services import KafkaAddress, find_services
lazy from ...pipeline.codecs.limits import find_future_time_error
lazy from ...pipeline.kafka.publisher import publish_stream
lazy from ...pipeline.kafka.topics import Topics
lazy from ...pipeline.model.names import find_name_error
lazy from ...pipeline.model.times import to_datetime
lazy from ..assess import StreamItem
lazy from ..replay import apply_time_shift, compute_day_shift

ToKafka = Annotated[bool, typer.Option("--kafka", help="Publish to Kafka for the workers, instead of assessing here.")]
MessageFormat = Annotated[
    Literal["avro", "json"] | None, typer.Option("--format", help="With --kafka: the message format.  [default: avro]")
]
Speed = Annotated[
    float | None, typer.Option(min=1e-6, help="With --kafka: a multiple of real time.  [default: as fast as possible]")
]
RunName = Annotated[
    str | None, typer.Option("--run", help="With --kafka: the run name; `live` is a real farm.  [default: a new name]")
]
ShiftToNow = Annotated[
    bool, typer.Option("--shift-to-now", help="With --kafka: shift by whole days, to end in the last 24 hours.")
]


@dataclass(frozen=True, kw_only=True)
class PublishOptions:
    to_kafka: ToKafka = False
    message_format: MessageFormat = None
    speed: Speed = None
    run_name: RunName = None
    shift_to_now: ShiftToNow = False
    kafka_address: KafkaAddress = None

    def check_usage(self, out: Path | None) -> None:
        if self.to_kafka and out:
            raise typer.BadParameter("--out cannot be used with --kafka, which stores the results in InfluxDB")
        if not self.to_kafka and any((self.message_format, self.speed, self.run_name, self.kafka_address)):
            raise typer.BadParameter("--format, --speed, --run and --kafka-address require --kafka")
        if self.shift_to_now and (self.run_name == "live" or not self.to_kafka):
            raise typer.BadParameter("--shift-to-now requires --kafka, and cannot be used with --run live")

    def resolve_run_name(self, prefix: str) -> str:
        """Return --run, or else a unique name: an earlier run's state would treat every reading as a duplicate."""
        if self.run_name and (error := find_name_error(self.run_name)):
            raise HeadlandError(f"--run: {error}")
        return self.run_name or f"{prefix}-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"

    def publish(self, stream: Iterable[StreamItem], run: str, reading_count: int, end_s: float, as_json: bool) -> None:
        """Publish `stream`, which has about `reading_count` readings and ends at `end_s`, and print a summary."""
        if self.shift_to_now:
            shift = compute_day_shift(end := to_datetime(end_s), datetime.now(UTC))
            stream, end_s = apply_time_shift(stream, shift), end_s + shift.total_seconds()
            typer.echo(f"Note: Moved by {shift.days:+,} days, to end at {end + shift:%Y-%m-%d %H:%M}Z.", err=True)
        if not self.speed and (error := find_future_time_error(run, end_s, time.time())):
            raise HeadlandError(f"{error}, so a worker would reject it")
        services = find_services(self.kafka_address)
        with show_progress("Publishing", reading_count) as advance:
            count = publish_stream(stream, services, self.message_format or "avro", self.speed, advance)
        topic = Topics(services.kafka_prefix).observations
        text = f"Published {count:,} readings to {topic} at {services.kafka}, as run {run}"
        print_result({"run": run, "readings": count, "kafka": services.kafka, "topic": topic}, text, as_json)
