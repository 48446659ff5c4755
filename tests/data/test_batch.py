import pickle
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from recsys.data.arrays import UNKNOWN
from recsys.data.batch import SessionBatch
from recsys.data.examples import Examples
from recsys.data.prefixes import PartlyKnown
from recsys.data.shard_file import read_sessions, write_shard
from recsys.testing.samples import prefixes_of, sessions_of


@given(st.lists(st.lists(st.integers(0, 4), min_size=1), min_size=1), st.integers(1, 9))
def test_a_packed_batch_agrees_with_a_loop_over_sessions(sessions, max_length):
    batch = SessionBatch.pack(prefixes_of(*((s, range(len(s))) for s in sessions)), max_length)
    sessions = [session[-max_length:] for session in sessions]
    nodes = [
        (number, item, session[::-1].index(item))
        for number, session in enumerate(sessions)
        for item in dict.fromkeys(session)
    ]
    assert (
        list(zip(batch.node_session, batch.node_item, batch.node_recency(), strict=True)) == nodes
    )
    assert batch.node_item[batch.last_node].tolist() == [session[-1] for session in sessions]
    source, target, _ = batch.transitions()
    assert batch.node_item[source].tolist() == [item for s in sessions for item in s[:-1]]
    assert batch.node_item[target].tolist() == [item for s in sessions for item in s[1:]]


def test_an_unknown_item_is_skipped_in_a_prefix_and_stays_a_target():
    examples = sessions_of(([UNKNOWN, 4, UNKNOWN, 5, 6], [0, 1, 2, 4, 8])).examples()
    assert examples.target.tolist() == [4, UNKNOWN, 5, 6]
    assert (examples.stop - examples.start).tolist() == [0, 1, 1, 2]
    batch = SessionBatch.pack(examples[3:], 10)
    assert (batch.node_item.tolist(), batch.click_gap.tolist()) == ([4, 5], [0, 3])


def test_a_new_column_travels_by_name_from_the_shard_to_the_batch(tmp_path):
    sessions = sessions_of(([1, 9, 2, 3], range(4)), ([4, 5], range(2)))
    sessions = replace(sessions, columns={**sessions.columns, "event": 10 * sessions.items})
    write_shard(tmp_path / "shard", pa.array(["a", "b"]), sessions)
    examples = read_sessions(pq.ParquetFile(tmp_path / "shard"), 0).examples()
    examples = pickle.loads(pickle.dumps(Examples.join([examples[3:], examples[2:3]])))
    batch = SessionBatch.pack(PartlyKnown.of(examples, items=9), 10)

    assert {name: each.tolist() for name, each in batch.click_columns.items()} == {
        "event": [40, 10, 20]
    }
    padded = batch.padded()
    assert padded.click_columns["event"].tolist() == [40, 10, 20] + [0] * (padded.offsets[-1] - 3)
