import torch
from torch.testing import assert_close

from recsys.testing.samples import random_examples
from tests.support import build


def test_the_readout_is_the_papers_for_each_session():
    model = build(preset="paper")
    readout, nodes = model.readout, model.collate(random_examples()).nodes
    states = torch.randn(len(nodes.item), 8)

    expected = []
    for session, last in enumerate(nodes.last):
        own, latest = states[nodes.session == session], states[last]
        weights = readout.attention(torch.sigmoid(readout.key(own) + readout.query(latest)))
        long_term = (weights.softmax(dim=0) * own).sum(dim=0)
        expected.append(readout.output(torch.cat([long_term, latest])))
    assert_close(readout(states, nodes), torch.stack(expected))
