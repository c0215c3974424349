from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from headland.pipeline.worker.assignment import split_records


@given(st.lists(st.sampled_from([None, b"{" * 30, b"\xc3\x01" * 20, b"{" * 900])))
def test_split_records_keeps_every_record_in_order(values):
    records = [SimpleNamespace(value=value, offset=offset) for offset, value in enumerate(values)]
    batches = split_records(records, max_bytes=100)
    assert [record for batch in batches for record in batch] == records
    assert all(batch and sum(len(record.value or b"") for record in batch[1:]) <= 200 for batch in batches)
