from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from headland.dashboards.report.timeline import Timeline


@pytest.mark.parametrize("span_s", [0, 600, 86400, 45 * 86400, 400 * 86400, 30 * 365 * 86400])
def test_a_timeline_has_a_few_ordered_ticks(span_s):
    offsets = [offset for offset, _ in Timeline(1e9, 1e9 + span_s).list_ticks(ZoneInfo("Asia/Kathmandu"))]
    assert 2 <= len(offsets) <= 5
    assert offsets == sorted(set(offsets))


def test_ticks_follow_local_time_across_a_dst_change():
    noon_s = datetime(2026, 3, 7, 18, tzinfo=UTC).timestamp()
    offsets, labels = zip(*Timeline(noon_s, noon_s + 86400).list_ticks(ZoneInfo("America/Chicago")), strict=True)
    assert labels == ("12:00", "18:00", "8 Mar", "06:00")
    assert np.diff(offsets) * 24 == pytest.approx([6, 6, 5])


def test_overlapping_intervals_are_merged_and_an_instant_is_visible():
    assert (
        Timeline(0, 1000).format_path([100, 200, 600, 900], [300, 400, 600, np.inf]) == "M25 0H100M150 0H151M225 0H250"
    )
