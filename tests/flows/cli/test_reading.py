"""The prompt for missing options, and the summary of how the input was read."""

import io
from pathlib import Path
from types import SimpleNamespace

from headland.flows.cli import reading
from headland.producers.files.options import ReadOptions
from headland.producers.files.recording import Recording


def test_all_missing_options_are_answered_at_one_prompt(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("time,temp\n03/04/2026 12:00,41\n")
    terminal = SimpleNamespace(isatty=lambda: True)
    monkeypatch.setattr(reading, "sys", SimpleNamespace(stdin=terminal, stderr=terminal))
    monkeypatch.setattr("sys.stdin", io.StringIO("us\nus ydm UTC\nus mdy UTC+01:00\n"))  # the first two are invalid
    context = SimpleNamespace(params={})
    recording = reading.open_or_ask(context, [tmp_path], None, ReadOptions())
    assert context.params == {"units": "us", "date_order": "mdy", "timezone": "UTC+01:00"}
    assert f"{recording.first:%F %R}" == "2026-03-04 11:00"


def test_the_summary_names_outages_and_what_was_not_read(tmp_path, capsys):
    rows = "".join(f"2026-05-{day:02}T{hour:02}:00Z,9,0\n" for day in (1, 25) for hour in range(24))
    Path(tmp_path, "a.csv").write_text(f"time,air (C),air_qc\n{rows}# end\n")
    recording = Recording([tmp_path / "a.csv"])
    reading.print_reading_summary(recording, [], recording.findings)
    output = " ".join(capsys.readouterr().out.split())
    assert (
        "Outage: no readings for 23 days, from 1 May 2026 23:00 to 25 May 2026 00:00, between lines 25 and 26" in output
    )
    assert "Read 48 of 49 rows and 2 of 3 columns. - Not stored: 1 row (a comment), at line 50." in output
    assert "Not checked: air_qc (a quality flag or status code)." in output
