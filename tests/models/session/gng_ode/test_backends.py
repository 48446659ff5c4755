"""The tuned form against the literal one, whose Euler and RK4 are torchdiffeq's."""

from contextlib import nullcontext
from dataclasses import replace
from importlib.util import find_spec
from itertools import product

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from recsys.models.session import neural
from recsys.models.session.gng_ode import literal
from recsys.testing.samples import draws_for, prefixes_of, random_examples, scores_of
from tests.support import build

FUNCTIONS = [{"ode": ode} for ode in ("gng", "gcn", "gru", "mlp")] + [{"convolution": "attention"}]
ALIGNMENTS = [{}, {"align_nodes": False}, {"t_alignment": False}]
SOLVERS = [{"solver": solver, "steps": 3} for solver in ("exponential", "euler", "rk4")]
RECIPES = [
    {},
    {"preset": "paper"},
    {"preset": "paper", "convolution": "attention"},
    {"encoder": "ggnn", "layers": 5},
    {"encoder": "mlp"},
    {"normalise": True},
    {"ode": "none"},
    {"ode": "gcn"},
]
needs_dgl = pytest.mark.skipif(find_spec("dgl") is None, reason="DGL is not installed")


def name(options):
    return ",".join(f"{key}={value}" for key, value in options.items())


def outputs(examples, **options):
    model = build(**{"time_scale": 0.2} | options)
    terms = model.loss(model.collate(examples, draws_for(examples)))
    sum(terms.values()).backward()
    gradients = {key: parameter.grad.to_dense() for key, parameter in model.named_parameters()}
    return {"scores": scores_of(model, examples), **terms, **gradients}


def assert_agree(backend, examples, atol=3e-5, **options):
    tuned, other = (outputs(examples, backend=one, **options) for one in ("tuned", backend))
    assert_close(tuned, other, rtol=1e-3, atol=atol)


@pytest.mark.parametrize("backend", ["torch", pytest.param("dgl", marks=needs_dgl)])
@pytest.mark.parametrize("options", RECIPES, ids=name)
def test_scores_and_gradients_agree(backend, options):
    assert_agree(backend, random_examples(), **options)


@pytest.mark.parametrize(
    "options", [f | a | s for f, a, s in product(FUNCTIONS, ALIGNMENTS, SOLVERS)], ids=name
)
def test_they_agree_for_every_function_alignment_and_solver(options):
    assert_agree("torch", random_examples(1), **options)


@pytest.mark.parametrize("options", ALIGNMENTS, ids=name)
def test_they_agree_under_dopri5(options):
    """Rounding can change which steps are accepted, so only to about the solver's tolerance."""
    options = options | {"solver": "dopri5", "tolerance": 1e-5, "max_solver_steps": 1000}
    examples = prefixes_of(([1, 2, 1, 3], [0, 10, 30, 35]), ([4], [0]))
    assert_agree("torch", examples, atol=2e-2, **options)


@pytest.mark.parametrize("options", [f | s for f, s in product(FUNCTIONS, SOLVERS)], ids=name)
@pytest.mark.parametrize("align_nodes", [True, False])
def test_they_agree_with_no_edge_and_no_time(options, align_nodes):
    examples = replace(prefixes_of(([1], [0]), ([2, 2], [5, 5])), wait=np.array([0.0, 9.0]))
    assert_agree("torch", examples, align_nodes=align_nodes, **options)


@needs_dgl
def test_the_dgl_backend_runs_on_dgl_and_without_it_on_torch(monkeypatch):
    model, examples, calls = build(backend="dgl"), random_examples(), []
    ops = literal._import_dgl().ops
    product_ = ops.u_mul_e_sum
    monkeypatch.setattr(ops, "u_mul_e_sum", lambda *a: calls.append(1) or product_(*a))
    with_dgl = scores_of(model, examples)
    assert calls
    calls.clear()
    monkeypatch.setattr(literal, "find_spec", lambda name: None)
    assert_close(scores_of(model, examples), with_dgl)
    assert not calls


@pytest.mark.parametrize("backend", ["tuned", "torch", pytest.param("dgl", marks=needs_dgl)])
@pytest.mark.parametrize("options", [*RECIPES, {"solver": "dopri5", "time_scale": 0.04}], ids=name)
def test_bf16_keeps_the_state_in_fp32_and_the_loss_and_gradients_close(backend, options):
    model, examples = build(backend=backend, **options), random_examples()
    inputs = model.collate(examples, draws_for(examples))
    with torch.autocast("cpu", torch.bfloat16), pytest.MonkeyPatch.context() as patch:
        # As on a GPU, where the whole model is under autocast.
        patch.setattr(neural, "_fp32_on_cpu", nullcontext)
        terms = model.loss(inputs)
        states = model.evolve(model.table(inputs.nodes.item), inputs.nodes, inputs.structure)
    exact = model.loss(inputs)
    assert states.dtype == torch.float32
    assert_close(terms, exact, rtol=0.02, atol=0)
    weights = dict(model.named_parameters())
    rounded, exact = (torch.autograd.grad(sum(t.values()), weights) for t in (terms, exact))
    for key in weights:
        error = (rounded[key] - exact[key]).to_dense().norm()
        assert error <= 0.15 * exact[key].to_dense().norm(), key
