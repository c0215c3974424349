"""Changes the qualities of spooled rows: first by the detectors' revisions, and then by the user's overrides."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..kernels import kernel
from ..model.records import Quality, Revision
from ..model.times import Span, to_epoch_ms
from ..structs import Record, Records


class Override(NamedTuple):
    """Sets the quality and reason of a sensor's readings in `span`, after all revisions. A later override wins."""

    farm: str
    sensor: str
    span: Span
    quality: Quality
    reason: str | None
    only_reasons: tuple[str | None, ...] = ()  # if any, readings with another reason are exempt


def convert_restoration(revision: Revision) -> Override:
    """A false alarm's revision to `good` reverts its reason's flags. Each other one flags again what is then good."""
    span = Span(to_epoch_ms(revision.first), to_epoch_ms(revision.last) + 1)
    reason, replaced_reason = (None, revision.reason) if revision.quality is Quality.GOOD else (revision.reason, None)
    return Override(revision.farm, revision.sensor, span, revision.quality, reason, (replaced_reason,))


@kernel
def apply_revisions(rows: Records[Record], revisions: Records[Record], cursors: np.ndarray, ends: np.ndarray) -> None:
    """Merge-join each series' time-ordered rows and revisions. `cursors` holds its first revision not yet passed."""
    for row in rows:
        index, end = cursors[row.series], ends[row.series]
        while index < end and revisions[index].last_ms < row.time_ms:
            index += 1
        cursors[row.series] = index
        sequence = -1  # as in InfluxDB, the first to give the worst quality names the reason
        while index < end and revisions[index].first_ms <= row.time_ms:
            revision = revisions[index]
            is_earlier = revision.quality == row.quality and revision.sequence < sequence
            if row.time_ms <= revision.last_ms and (revision.quality > row.quality or is_earlier):
                row.quality, row.reason, sequence = revision.quality, revision.reason, revision.sequence
            index += 1


def apply_overrides(
    rows: np.ndarray,
    overrides: Sequence[Override],
    series_ids: Mapping[tuple[str, str], int],
    reason_ids: Mapping[str | None, int],
) -> np.ndarray:
    """Change `rows` in place, and return them."""
    if not overrides:
        return rows
    order = np.argsort(rows["time_ms"], kind="stable")
    times_ms = rows["time_ms"][order]
    for farm, sensor, span, quality, reason, only_reasons in overrides:
        indices = order[slice(*times_ms.searchsorted(span))]
        indices = indices[rows["series"][indices] == series_ids.get((farm, sensor), -1)]
        if only_reasons:
            indices = indices[np.isin(rows["reason"][indices], [reason_ids[name] for name in only_reasons])]
        rows["quality"][indices], rows["reason"][indices] = quality, reason_ids[reason]
    return rows
