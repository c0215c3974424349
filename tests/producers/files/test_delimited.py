from pathlib import Path

from headland.producers.files.delimited import parse_block


def test_a_space_before_a_quoted_cell_is_dropped_and_one_inside_it_is_kept():
    rows = parse_block(Path("a.csv"), '1, "a, ""b""", "c, "\n', 1, ",", ["first", "second", "third"])
    assert rows.rows() == [(1, "1", 'a, "b"', "c,")]
