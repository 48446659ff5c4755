"""Each baseline against its equations, written out for one session with dense matrices."""

from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from recsys.data.batch import SessionBatch
from recsys.data.times import SECOND
from recsys.data.train_data import TrainData
from recsys.testing.samples import (
    ITEMS,
    draws_for,
    prefixes_of,
    random_examples,
    random_sessions,
    scores_of,
    sessions_of,
)
from tests.support import build


class Session:
    def __init__(self, model, examples, n):
        own = slice(examples.start[n], examples.stop[n])
        self.items, self.seconds = examples.items[own].tolist(), examples.times[own] / SECOND
        self.ids = list(dict.fromkeys(self.items))
        self.node = [self.ids.index(item) for item in self.items]
        self.nodes, self.clicks = model.table.weight[self.ids], model.table.weight[self.items]
        self.follows = torch.zeros(len(self.ids), len(self.ids))
        self.follows[self.node[:-1], self.node[1:]] = 1


def ggnn(step, h, s):
    incoming, outgoing = step.messages(h).chunk(2, dim=1)
    a_in, a_out = (c / c.sum(1, keepdim=True).clamp(min=1) for c in (s.follows.T, s.follows))
    return step.gru(torch.cat([a_in @ incoming, a_out @ outgoing], 1) + step.bias, h)


def readout(r, h, context=0):
    weights = r.attention((r.key(h) + r.query(h[-1]) + context).sigmoid())
    return r.output(torch.cat([(weights * h).sum(0), h[-1]]))


def gru4rec(m, s):
    return m.output(m.gru(s.clicks)[0][-1])


def narm(m, s):
    h = m.gru(s.clicks)[0]
    weights = m.attention((m.key(h) + m.query(h[-1])).sigmoid()).softmax(0)
    return m.output(torch.cat([(weights * h).sum(0), h[-1]]))


def sr_gnn(m, s):
    return readout(m.readout, ggnn(m.step, s.nodes, s)[s.node])


def niser(m, s):
    h = ggnn(m.step, F.normalize(s.nodes), s)[s.node]
    return readout(m.readout, h + m.positions.weight[: len(h)])


def sgnn_hn(m, s):
    h, star, root = s.nodes, s.nodes.mean(0), m.config.dim**0.5
    for _ in range(m.config.layers):
        (key, query), g = m.of_star(star).chunk(2), ggnn(m.step, h, s)
        a = (m.node_query(g) @ key / root).sigmoid()[:, None]
        h = (1 - a) * g + a * star
        star = (m.node_key(h) @ query / root).softmax(0) @ h
    t = m.highway(torch.cat([s.nodes, h], 1)).sigmoid()
    h = (t * s.nodes + (1 - t) * h)[s.node]
    return readout(m.readout, h + m.positions.weight[: len(h)], m.context(star))


def lessr(m, s):
    h, every = s.nodes.renorm(2, 0, 1), range(len(s.ids))
    for n, layer in enumerate(m.layers):
        x, rows = m.norms[n](h), []
        for i in every:
            if n % 2:
                near = sorted({j for p, j in enumerate(s.node) if i in s.node[p:]})
                e = layer.attention((layer.query(x[near]) + layer.key(x[i])).sigmoid())
                rows.append((e.softmax(0) * layer.value(x[near])).sum(0))
            else:
                near = [j for j, to in zip(s.node, s.node[1:], strict=False) if to == i]
                g = layer.gru(x[near])[0][-1] if near else torch.zeros_like(x[i])
                rows.append(layer.output(torch.cat([x[i], g])))
        h = torch.cat([m.slopes[n](torch.stack(rows)), h], 1)
    x, last = m.norms[-1](h), s.node[-1]
    weights = m.attention((m.key(x) + m.query(x[last])).sigmoid()).softmax(0)
    g = m.slopes[-1](m.summary((weights * x).sum(0, keepdim=True)))
    return m.output(torch.cat([h[[last]], g], 1))[0]


def gce_gnn(m, s):
    h, own = s.nodes, torch.eye(len(s.ids), dtype=torch.bool)
    kind = (s.follows + 2 * s.follows.T).long().masked_fill(own, 0)
    e = F.leaky_relu((h[:, None] * h * m.kinds(kind)).sum(2), 0.2)
    local = e.masked_fill((kind == 0) & ~own, -torch.inf).softmax(1) @ h
    near = m.table.weight[m.neighbours[s.ids]]
    pi = m.relevance(torch.cat([s.clicks.mean(0) * near, m.counts[s.ids][:, :, None]], 2))
    y = (local + m.hop(torch.cat([h, (pi.softmax(1) * near).sum(1)], 1)).relu())[s.node]
    z = m.place(torch.cat([m.positions.weight[: len(y)].flip(0), y], 1)).tanh()
    return (m.attention((m.key(z) + m.query(y.mean(0))).sigmoid()) * y).sum(0)


def attend(m, x, relations):
    for b in m.blocks:
        z = b.before(x)
        keys, values = (b.key_value(x) + relations).chunk(2, dim=2)
        e = (b.query(z)[:, None] * keys).sum(2) / x.shape[1] ** 0.5
        weights = e.masked_fill(~torch.ones_like(e).tril().bool(), -torch.inf).softmax(1)
        y = b.after(z + (weights[:, :, None] * values).sum(1))
        x = y + b.mlp(y)
    return m.norm(x[-1])


def sasrec(m, s):
    x = s.clicks * m.config.dim**0.5 + m.positions.weight[: len(s.items)].flip(0)
    return attend(m, x, torch.zeros(len(x), 1, 1))


def tisasrec(m, s):
    smallest = min([gap for gap in np.diff(s.seconds) if gap], default=1)
    u = torch.tensor(np.round((s.seconds - s.seconds[0]) / smallest)).long()
    relations = m.intervals((u[:, None] - u).abs().clamp(max=m.config.max_interval))
    relations = relations + m.positions.weight[: len(u)].flip(0)
    return attend(m, s.clicks * m.config.dim**0.5, relations)


def tgsrec(m, s):
    x = s.clicks * m.config.dim**0.5
    age, mean = torch.tensor(s.seconds[-1] - s.seconds).float()[:, None], x.mean(0)
    q = torch.cat([mean, m.phase_bias.cos()])
    timed = torch.cat([x, (age * m.frequencies + m.phase_bias).cos()], 1)
    parts = (m.query(q)[None], *m.key_value(timed).chunk(2, dim=1))
    o = F.scaled_dot_product_attention(*(p.view(len(p), 2, -1).transpose(0, 1) for p in parts))
    return m.merge(torch.cat([m.norm(q + m.mix(o.flatten())), mean]))


def logits(model, vector):
    table, scale = model.table.weight, model.config.scale
    match model.config.similarity:
        case "cosine":
            return scale * F.cosine_similarity(table, vector[None])
        case "centred":
            return scale * torch.corrcoef(torch.cat([vector[None], table]))[0, 1:]
    return (table.renorm(2, 0, 1) if model.config.similarity == "capped" else table) @ vector


LITERAL = [gru4rec, narm, sr_gnn, niser, sgnn_hn, lessr, gce_gnn, sasrec, tisasrec, tgsrec]


@pytest.mark.parametrize("literal", LITERAL)
def test_the_published_form_has_the_scores_loss_and_gradients_of_its_equations(literal):
    model, examples = build(literal.__name__.replace("_", "-"), "paper"), random_examples(3, 4)
    model.table.weight.data *= 3  # Some rows are then longer than 1.
    sessions = (Session(model, examples, n) for n in range(len(examples)))
    expected = torch.stack([logits(model, literal(model, each)) for each in sessions])
    losses = [
        F.cross_entropy(expected, torch.tensor(examples.target)),
        model.loss(model.collate(examples, draws_for(examples)))["softmax"],
    ]

    assert_close(scores_of(model, examples), expected.log_softmax(1), rtol=0, atol=1e-4)
    assert_close(*losses)
    assert_close(
        *(torch.autograd.grad(each, [*model.parameters()]) for each in losses), rtol=1e-3, atol=1e-4
    )


def test_products_far_beyond_the_range_of_exp_give_a_finite_loss():
    model, examples = build("sr-gnn", "paper"), random_examples()
    model.table.weight.data *= 300

    assert model.loss(model.collate(examples, draws_for(examples)))["softmax"].isfinite()


def fitted(name, sessions, **options):
    model = build(name, **options)
    model.fit(TrainData(np.ones(ITEMS, int), sessions=lambda: iter([sessions])))
    return model


def lists_of(sessions):
    return [part.tolist() for part in np.split(sessions.items, sessions.offsets[1:-1])]


def test_gce_gnn_keeps_the_items_most_often_within_three_clicks():
    model = fitted(
        "gce-gnn", sessions_of(([1, 2, 3, 4, 5], range(5)), ([3, 1], [0, 1])), neighbours=4
    )

    assert model.neighbours[1].tolist() == [3, 2, 4, 3] and model.counts[1].tolist() == [2, 1, 1, 2]
    assert model.neighbours[9].tolist() == [9] * 4 and not model.counts[9].any()


def test_a_sequential_rule_weighs_by_its_distance():
    model = fitted("sequential-rules", sessions_of(([5, 6, 7], range(3)), ([8, 9], [0, 1])))
    after = scores_of(model, prefixes_of(([9, 5], [0, 1]), ([7], [0])))

    assert after[0, [6, 7, 8]].tolist() == pytest.approx([1, 0.5, 0], abs=1e-9)
    assert after[1].argsort(descending=True).tolist() == list(range(ITEMS))  # by popularity


@pytest.mark.parametrize("options", [{}, {"sample": 4, "neighbours": 3, "decay": 2}], ids=str)
def test_v_sknn_votes_as_its_definition_does(options):
    training, examples = random_sessions(1, 60), random_examples(2, 5)
    model = fitted("v-sknn", training, **options)
    config, ends = model.config, training.times[training.offsets[1:] - 1]
    latest_first = [set(lists_of(training)[n]) for n in np.argsort(-ends, kind="stable")]

    for n, scores in enumerate(scores_of(model, examples)):
        prefix = examples.items[examples.start[n] : examples.stop[n]].tolist()
        place, votes = {item: p for p, item in enumerate(prefix, 1)}, Counter()
        candidates = [c for c in latest_first if c & place.keys()][: config.sample]
        shared = [[place[item] for item in place if item in c] for c in candidates]
        likeness = [sum((p / len(prefix)) ** config.decay for p in s) / len(place) for s in shared]
        for c in sorted(range(len(shared)), key=lambda c: -round(likeness[c], 12))[
            : config.neighbours
        ]:
            vote = likeness[c] / (len(prefix) + 1 - max(shared[c])) ** config.decay
            votes.update(dict.fromkeys(candidates[c], vote))
        assert scores.tolist() == pytest.approx([votes[item] for item in range(ITEMS)], abs=1e-5)


@pytest.mark.parametrize(("gaps", "listens"), [("real", True), ("even", False)])
def test_gng_ode_hears_gaps_only_if_they_are_real(gaps, listens):
    both = prefixes_of(([1, 2, 3], [0, 1, 900]), ([1, 2, 3], [0, 900, 901]))

    assert torch.allclose(*scores_of(build(gaps=gaps), both), atol=1e-6) != listens


def test_shuffled_gaps_are_like_the_training_gaps_and_unrelated_to_the_real_ones():
    random = np.random.default_rng(0)
    gaps = random.lognormal(3, 1, 5000)
    sessions = sessions_of((random.integers(ITEMS, size=len(gaps)), gaps.cumsum()))
    batch = SessionBatch.pack(sessions.examples()[-1:], len(gaps))

    drawn, real = (
        np.log(fitted("gng-ode", sessions, gaps="shuffled").shuffled.draw(batch)[1:]),
        np.log(batch.click_gap[1:]),
    )
    assert (drawn.mean(), drawn.std()) == pytest.approx((3, 1), abs=0.1)
    assert abs(np.corrcoef(drawn, real)[0, 1]) < 0.05
