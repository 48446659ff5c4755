from typing import get_args

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from recsys.models.collaborative.gode_cf import GodeCfConfig
from tests.models.collaborative.support import ITEMS, USERS, adjacency, build, outputs

SOLVERS = get_args(GodeCfConfig.model_fields["solver"].annotation)
ADAPTIVE = ("adaptive_heun", "fehlberg2", "bosh3", "dopri5", "dopri8")


def error_against_the_exponential(layers=2, **options):
    model = build("gode-cf", "paper", layers=layers, end_time=1.5, **options)
    slope = model.alpha.sigmoid() * adjacency().matrix_power(layers) - torch.eye(USERS + ITEMS)
    exact = torch.matrix_exp(1.5 * slope) @ model.table
    return (model.vectors() - exact).abs().max().item()


@pytest.mark.parametrize("preset", [None, "paper"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"layers": 1},
        {"layers": 3, "dropout": 0.3},
        {"weight": "none", "end_time": 1},
        {"add_initial": True},
        {"weight": "state", "solver": "rk4", "dropout": 0.3},
        *({"solver": solver, "steps": 6, "tolerance": 1e-6} for solver in SOLVERS),
    ],
    ids=str,
)
def test_the_backends_agree_in_scores_and_gradients(preset, options):
    tuned, literal = (
        outputs(build("gode-cf", preset, backend=backend, **options))
        for backend in ("tuned", "torch")
    )
    # An adaptive solver takes other steps for the coefficients than for the table.
    tolerance = 0.02 if options.get("solver") in ADAPTIVE else 1e-4
    assert tuned.keys() == literal.keys()
    for key, value in literal.items():
        assert (tuned[key] - value).norm() <= tolerance * value.norm(), key


@pytest.mark.parametrize("backend", ["tuned", "torch"])
@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_solution_is_the_matrix_exponential(backend, layers):
    options = {"solver": "dopri5", "tolerance": 1e-6, "backend": backend}
    assert error_against_the_exponential(layers, **options) < 1e-5


@pytest.mark.parametrize(("solver", "steps", "order"), [("euler", 16, 1), ("rk4", 3, 4)])
def test_fixed_steps_approach_it_at_their_order(solver, steps, order):
    coarse, fine = (error_against_the_exponential(solver=solver, steps=n * steps) for n in (1, 2))
    assert np.log2(coarse / fine) == pytest.approx(order, rel=0.1)


def test_the_paper_preset_is_one_euler_step():
    model, graph = build("gode-cf", "paper"), adjacency()
    slope = torch.tensor(0.9).sigmoid() * graph @ graph @ model.table - model.table
    assert_close(model.vectors(), model.table + 0.75 * slope)


def test_cde_cf_weighs_each_node_by_its_state():
    model, graph = build("gode-cf", "cde-cf"), adjacency()
    smoothed = model.gate(model.table).sigmoid() * (graph @ graph @ model.table)
    assert_close(model.vectors(), 0.15 * model.table + 0.85 * smoothed)
