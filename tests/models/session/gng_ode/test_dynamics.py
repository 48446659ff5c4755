from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from recsys.core.errors import DivergedError
from recsys.data.batch import SessionBatch
from recsys.models.ops import unit
from recsys.models.session.gng_ode.clock import clock
from recsys.models.session.gng_ode.graph import TemporalGraph
from recsys.models.session.gng_ode.ode_functions import OdeFunction, Relaxation
from recsys.models.session.gng_ode.solvers import Plan, solve
from recsys.testing.samples import prefixes_of, random_examples, scores_of
from tests.support import build


def states_of(model, examples):
    """h(T) by item."""
    nodes, structure, *_ = model.collate(examples)
    with torch.no_grad():
        states = model.evolve(unit(model.table(nodes.item)), nodes, structure)
    return states[nodes.item.argsort()]


class Logistic(OdeFunction):
    """dh/dt = h (1 - h), as a relaxation towards 1."""

    def forward(self, h, projected, graph):
        return Relaxation(1 - h, torch.ones_like(h))


def logistic_error(**options):
    """The largest error over two sessions, whose horizons are 1 and 2."""
    config = build(**options).config
    batch = SessionBatch.pack(prefixes_of(([0], [0]), ([1], [0])), 9)
    _, graph = TemporalGraph.of(batch, np.zeros(2), np.array([1.0, 2.0]), config)
    start = torch.full((2, 1), 0.1, dtype=torch.float64)
    end = solve(Logistic(), start, Plan.of(graph, config), torch.arange(2), config)
    exact = 1 / (1 + 9 * torch.tensor([[-1.0], [-2.0]], dtype=torch.float64).exp())
    return (end - exact).abs().max().item()


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("exponential", 1), ("rk4", 4)])
def test_fixed_step_solvers_match_a_closed_form_at_their_order(solver, order):
    coarse, fine = (logistic_error(solver=solver, steps=steps) for steps in (16, 32))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("tolerance", [1e-3, 1e-6, 1e-9])
def test_dopri5_matches_a_closed_form_to_its_tolerance(tolerance):
    assert logistic_error(solver="dopri5", tolerance=tolerance) < 3 * tolerance


def test_dopri5_holds_a_hard_session_to_the_tolerance_among_easy_ones():
    model, hard = build(solver="dopri5", time_scale=1), ([1, 2, 3, 1], [0, 50, 60, 900])
    crowded = prefixes_of(hard, *[([9], [0])] * 200)
    crowded = replace(crowded, wait=np.array([np.nan] + [0] * 200))
    assert_close(
        states_of(model, crowded)[:3], states_of(model, prefixes_of(hard)), rtol=0, atol=1e-4
    )


def test_under_dopri5_the_batch_matters_less_as_the_tolerance_falls():
    examples = random_examples(sessions=2)

    def effect_of_the_batch(tolerance):
        model = build(solver="dopri5", time_scale=0.2, tolerance=tolerance, max_solver_steps=1000)
        alone = torch.cat([scores_of(model, examples[n : n + 1]) for n in range(len(examples))])
        return (scores_of(model, examples) - alone).abs().max()

    assert 3 * effect_of_the_batch(1e-6) < effect_of_the_batch(1e-3) < 1


def test_a_solver_that_overshoots_draws_one_warning(caplog):
    model = build(preset="paper")
    scores_of(model, prefixes_of(([1, 2, 3], [0, 2, 40])))
    assert not caplog.messages
    for _ in range(2):
        scores_of(model, prefixes_of(([1, 2, 3], [0, 2, 3600])))
    assert caplog.text.count("too long for rk4") == 1


def test_dopri5_names_a_stiff_problem():
    with pytest.raises(DivergedError, match=r"more than 100 steps.*stiff"):
        scores_of(build(solver="dopri5", time_scale=1e4), random_examples())


def test_dopri5_names_a_state_that_is_not_finite():
    model = build(solver="dopri5")
    model.function.goal_bias.data.fill_(torch.nan)
    with pytest.raises(DivergedError, match="not finite"):
        scores_of(model, random_examples())


@given(
    st.lists(st.tuples(st.integers(0, 5), st.floats(0, 1e10)), min_size=1, max_size=12),
    st.sampled_from(["log", "linear"]),
    st.sampled_from([0.04, 1e3]),
)
def test_the_default_solver_keeps_the_state_within_one_for_any_gaps(clicks, kind, time_scale):
    model = build(clock=kind, time_scale=time_scale, normalise=True, steps=2)
    for parameter in model.function.parameters():
        parameter.data *= 30
    items, gaps = zip(*clicks, strict=True)
    assert states_of(model, prefixes_of((items, np.cumsum(gaps)))).abs().max() <= 1


@pytest.mark.parametrize("backend", ["tuned", "torch"])
@pytest.mark.parametrize("convolution", ["gcn", "attention"])
@pytest.mark.parametrize("solver", ["exponential", "euler"])
def test_an_edge_has_no_effect_before_its_time(backend, convolution, solver):
    """The last click decides where the last edge leads. Without a tail, it comes at s = 1."""

    def difference(**options):
        options |= {"backend": backend, "convolution": convolution, "solver": solver, "steps": 8}
        model = build(timing=False, time_scale=0.5, **options)
        one, other = (prefixes_of(([1, 2, 3, last], [0, 10, 20, 40])) for last in (1, 2))
        return (states_of(model, one) - states_of(model, other)).abs().max()

    assert difference(tail=0) < 1e-6
    assert difference(tail=1) > 1e-3
    assert difference(tail=0, t_alignment=False) > 1e-3


def test_a_node_rests_until_its_first_click():
    examples = prefixes_of(([1, 2, 3], [0, 10, 20]))
    start, end = (states_of(build(tail=0, time_scale=t), examples) for t in (1e-9, 0.04))
    assert ((end - start).abs().amax(dim=1) > 1e-4).tolist() == [True, True, False]


@pytest.mark.parametrize("preset", [None, "paper"])
def test_a_gap_and_the_request_time_each_change_the_scores(preset):
    model, usual = build(preset=preset), prefixes_of(([1, 2, 3], [0, 10, 20]))
    slower, sooner = prefixes_of(([1, 2, 3], [0, 10, 90])), replace(usual, wait=np.array([1.0]))
    for other in (slower, sooner):
        assert (scores_of(model, other) - scores_of(model, usual)).abs().max() > 1e-2


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize("backend", ["tuned", "torch"])
def test_a_long_wait_runs_the_ode_no_further_than_training_did(preset, backend):
    model = build(preset=preset, backend=backend)
    usual = prefixes_of(([1, 2, 3], [0, 10, 20]), ([4], [0]), ([5, 6], [0, 70]))
    for seconds in (71.0, 604_800.0):
        late = replace(usual, wait=np.full(3, seconds))
        assert_close(scores_of(model, late), scores_of(model, usual), rtol=0, atol=0)


@pytest.mark.parametrize("convolution", ["gcn", "attention"])
def test_scores_vary_smoothly_as_a_click_crosses_a_solver_step(convolution):
    model = build(convolution=convolution, time_scale=1)  # A gap of 15 falls on s = 1/2.
    before, after = (scores_of(model, prefixes_of(([1, 2], [0, t]))) for t in (14.999, 15.001))
    assert_close(before, after, rtol=0, atol=2e-3)


@pytest.mark.parametrize(
    ("kind", "times", "units"),
    [
        ("log", [0, 15, 15, 60], [0, 1, 1, 3]),
        ("linear", [0, 6, 6, 8], [0, 3, 3, 4]),
        ("linear", [5, 5, 5, 5], [0, 0, 0, 0]),
    ],
)
def test_clocks(kind, times, units):
    batch = SessionBatch.pack(prefixes_of(([7, 8], [0, 1e9]), ([1, 2, 3, 4], times)), 9)
    s, horizon = clock(batch, build(clock=kind, time_scale=0.5).config, median_gap=15)
    assert horizon[1] == pytest.approx(0.5 * (units[-1] + 1))
    assert s[2:] == pytest.approx(np.array(units) / (units[-1] + 1))
