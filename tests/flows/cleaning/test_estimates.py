from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from logger_files import AIR, TIME, add_offsets, make_logger_table, set_values

from headland.flows.clean import clean
from headland.flows.cleaning.corrections import correct_readings
from headland.flows.cleaning.gaps import Series, find_gaps
from headland.pipeline.errors import HeadlandError
from headland.pipeline.model.records import Finding

HEALTHY = make_logger_table(days=40)
AIR_FLAG, AIR_REASON = f"{AIR}_flag", f"{AIR}_reason"
HOUR_MS = 3_600_000


def clean_table(table, **options):
    return clean(table, timezone="America/Chicago", **options)


def test_a_short_gap_follows_the_daily_cycle_and_a_long_one_stays_blank():
    table = set_values(set_values(HEALTHY, AIR, slice(250, 262), np.nan), AIR, slice(500, 513), np.nan)
    result = clean_table(table, fill_gaps="12h")
    filled = result.table[250:262]
    assert set(filled.select(AIR_FLAG, AIR_REASON).rows()) == {("estimated", "missing; estimated by filling")}
    # The gap holds the afternoon peak, which a straight line misses by about 11 °F.
    assert filled[AIR].to_list() == pytest.approx(HEALTHY[AIR][250:262].to_list(), abs=1.5)
    assert filled[AIR].equals(filled[AIR].round(1))
    assert result.table[AIR][500:513].null_count() == 13
    assert result.table.filter(pl.col(AIR_FLAG) != "estimated")[AIR].equals(pl.concat([table[:250], table[262:]])[AIR])
    assert "12 values were filled in gaps of up to 12 h" in result.methods


def test_nothing_is_estimated_by_default_or_for_rain_or_beyond_the_record():
    table = set_values(HEALTHY, AIR, [0, 300], np.nan).with_columns(pl.lit(0.0).alias("Rain (in)"))
    table = set_values(table, "Rain (in)", 300, np.nan)
    assert "estimated" not in clean_table(table).table[AIR_FLAG]
    cleaned = clean_table(table, fill_gaps="3h").table
    assert (cleaned[AIR_FLAG][0], cleaned[AIR_FLAG][300], cleaned["Rain (in)_flag"][300]) == (
        "missing",
        "estimated",
        "missing",
    )


@pytest.mark.parametrize(
    "formats",
    [
        {"time": "%-m/%-d/%Y %-I:%M %p"},
        {"time": "%Y-%m-%dT%H:%M:%S%:z"},
        {"Date": "%d %b %Y", "Time": "%H:%M"},
        {"Year": "%Y", "Month": "%-m", "Day": "%-d", "Hour": "%-H"},
    ],
)
def test_absent_rows_are_inserted_in_the_tables_own_time_format(formats):
    time = pl.col(TIME).dt.replace_time_zone("America/Chicago")
    table = HEALTHY.select(*(time.dt.strftime(pattern).alias(name) for name, pattern in formats.items()), AIR)
    result = clean_table(pl.concat([table[:203], table[206:600], table[610:]]), fill_gaps="3h")
    assert result.table.select(*formats).equals(pl.concat([table[:600], table[610:]]).select(*formats))
    assert (result.table[AIR_FLAG] == "estimated").arg_true().to_list() == [203, 204, 205]
    assert "3 rows were inserted" in result.methods


def test_a_gap_length_beyond_the_limit_is_refused():
    with pytest.raises(HeadlandError, match="the limit of --fill-gaps is 31 days"):
        clean_table(HEALTHY, fill_gaps="32d")


def test_a_change_of_sampling_interval_is_not_a_gap():
    times_ms = np.concatenate([np.arange(100) * HOUR_MS, 100 * HOUR_MS + np.arange(1000) * HOUR_MS // 4])
    assert len(find_gaps(times_ms, 3 * 3600).indices) == 0


def test_an_offset_is_blank_by_default_and_corrected_on_request():
    table = add_offsets(HEALTHY, AIR, slice(540, None), 45)
    assert clean_table(table).table[AIR][545:560].null_count() == 15
    kept = clean_table(table, keep_suspect=True).table[545:560]
    assert kept[AIR].equals(table[AIR][545:560]) and set(kept[AIR_FLAG]) == {"suspect"}
    corrected = clean_table(table, correct=True).table[545:560]
    assert corrected[AIR].to_list() == pytest.approx(HEALTHY[AIR][545:560].to_list(), abs=2)
    assert set(corrected[AIR_FLAG]) == {"estimated"}
    assert corrected[AIR_REASON].str.ends_with("; estimated by correction").all()


def make_series(values):
    return Series(np.arange(len(values)) * HOUR_MS, values, np.full(len(values), HOUR_MS))


def correct_drift(values, peers):
    """Correct a drift of +3 that is flagged from hour 2,100 to the end."""
    opened = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(hours=2_600)
    finding = Finding("live", "farm", "probe", "drift", "warning", opened, None, "", {"offset": 3.0})
    return correct_readings(make_series(values), np.arange(3_000) >= 2_100, list(map(make_series, peers)), [finding])


def test_a_drift_is_corrected_against_peers_but_only_if_they_confirm_it():
    hours, rng = np.arange(3_000), np.random.default_rng(0)
    weather = 15 + 4 * np.sin(hours / 100) + 2 * np.sin(hours * np.pi / 12)
    truth, peer = (scale * weather + rng.normal(0, 0.05, 3_000) for scale in (1, 0.7))
    drifting = truth + (hours - 2_000).clip(0) * 0.005
    corrected = correct_drift(drifting, [peer])
    assert np.isnan(corrected[:2_100]).all() and np.abs(corrected - truth)[2_100:].max() < 0.2
    assert np.isnan(correct_drift(drifting, [])).all()
    assert np.isnan(correct_drift(truth, [peer])).all()
