"""Acknowledge alerts, which stops their repeats and escalations on every route."""

import time
from collections.abc import Iterable

from ..config import Services
from ..errors import HeadlandError
from .state import Acknowledgement
from .store import AlertSnapshot, write_acknowledgements

MAX_PERSON_LENGTH = 60


def validate_person(person: str) -> str:
    person = person.strip()
    if not (0 < len(person) <= MAX_PERSON_LENGTH and person.isprintable()):
        raise HeadlandError(f"a person's name must have 1 to {MAX_PERSON_LENGTH} printable characters")
    return person


async def acknowledge_findings(
    services: Services, snapshot: AlertSnapshot, finding_ids: Iterable[str], person: str
) -> None:
    """Acknowledge each finding's current revision, in Kafka and in `snapshot`. An existing acknowledgement is kept."""
    person, now_s = validate_person(person), time.time()
    created = {
        finding_id: Acknowledgement(finding_id, snapshot.get_revision(finding_id), person, now_s)
        for finding_id in finding_ids
        if not snapshot.get_acknowledgement(finding_id)
    }
    if created:
        await write_acknowledgements(services, created.values())
        snapshot.acknowledgements |= created
