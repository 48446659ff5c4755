import numpy as np
import pytest
import torch
from torch.testing import assert_close

from recsys.testing.samples import Recipe, draws_for, random_examples


def gradients(loss, model, inputs):
    model.zero_grad()
    sum(loss(inputs).values()).backward()
    return {name: each.grad.to_dense() for name, each in model.named_parameters()}


@pytest.mark.parametrize(
    ("recipe", "options"),
    [
        (Recipe("session", "gng-ode"), {"dropout": 1e-9}),
        (Recipe("session", "gng-ode", "paper"), {"dropout": 1e-9, "steps": 1}),
        (Recipe("collaborative", "gode-cf"), {}),
    ],
    ids=["gng-ode", "gng-ode-paper", "gode-cf"],
)
def test_the_loss_compiles_to_one_graph_with_the_same_gradients(recipe, options):
    model = recipe.build(**options).train()
    examples = random_examples() if recipe.task == "session" else np.arange(0, 18, 2)
    inputs = model.collate(examples, draws_for(examples))
    expected = gradients(model.loss, model, inputs)
    torch.compiler.reset()
    compiled = torch.compile(model.loss, fullgraph=True, backend="aot_eager")
    assert_close(gradients(compiled, model, inputs), expected, rtol=1e-3, atol=1e-4)
    with torch.compiler.set_stance("fail_on_recompile"):
        compiled(inputs)
