import json

from typer.testing import CliRunner

from headland.flows.cli import app
from headland.flows.drills import siting
from headland.pipeline.notices import Rule


def test_drill_detects_and_charts_all_five_faults_without_false_findings(tmp_path):
    result = CliRunner().invoke(app, ["drill", "siting", "--trials", "2", "--json", "--out", str(tmp_path)])
    report = json.loads(result.stdout)
    assert (result.exit_code, report["holds"]) == (0, True)
    assert [row["caught"] for row in report["rows"]] == [2] * 5 + [None] * 2
    assert 0.07 < report["rows"][0]["seems_deeper_m"] < 0.13
    assert (tmp_path / "report.html").read_text().count("<headland-chart") == 5


def test_drill_fails_with_siting_check_disabled():
    drill = siting.SitingDrill(range(1, 2), [Rule(check="siting", enabled=False)])
    assert [row.holds for row in drill.rows] == [False] * 5 + [True] * 2


def test_finding_on_unlisted_probe_fails_drill(monkeypatch):
    monkeypatch.setattr(siting, "PROBE_FAULTS", siting.PROBE_FAULTS[:4])  # the swap still moves its partner
    drill = siting.SitingDrill(range(1, 2))
    assert [finding.sensor for finding in drill.rows[-2].false_findings] == ["bed5.vwc.a"]
    assert not drill.holds
