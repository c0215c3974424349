from itertools import count

from headland.flows.nightly.scores import Score, flag_regressions, format_markdown_table, store_scores

NEW_YEAR_MS = 1_767_225_600_000


def test_scores_are_compared_with_best_passing_run_until_new_baseline_is_accepted(harness):
    run_times_ms = count(NEW_YEAR_MS, 86_400_000)

    def store_run(recall=1.0, false_alarms=0, delay_s=3600, accept=False):
        scores = [Score("faults", "North/2 a,b", recall, false_alarms, delay_s), Score("canary", "delivery", 1)]
        scores = scores if accept else flag_regressions(harness.influx, scores)
        store_scores(harness.influx, scores, next(run_times_ms), is_baseline=accept)
        assert scores[1].passed
        return scores[0].problem

    harness.influx.ensure_database()
    assert store_run() is store_run(0.985, delay_s=4000) is None
    assert store_run(0.97) == store_run(0.97) == "recall fell from 100 % to 97 %"
    assert store_run(false_alarms=1, delay_s=7200) == "false alarms rose from 0 to 1; the delay grew from 1 h to 2 h"
    assert store_run(0.9, accept=True) is store_run(0.9) is None
    assert store_run(0.8) == "recall fell from 90 % to 80 %"


def test_markdown_table_escapes_markup():
    table = format_markdown_table([Score("scenarios", "a|b", problem="![x](y)\n<img>")])
    assert table.startswith(r"- scenarios/a\|b: \!\[x\](y) \<img\>") and r"| a\|b |" in table
