import pytest
import torch

from recsys.training.hardware import choose_precision
from tests.support import FULL_SOFTMAX, NO_DROPOUT, begin, in_group, losses, train

pytestmark = pytest.mark.gpu

TWENTY_STEPS = NO_DROPOUT | {"train.max_steps": 20}


@pytest.fixture(params=[{}, FULL_SOFTMAX], ids=["sampled", "full"])
def settings(request):
    return TWENTY_STEPS | request.param


@pytest.fixture
def on_cpu(dataset, settings, tmp_path):
    return losses(train(dataset, tmp_path / "cpu", settings)["run"])


def test_a_gpu_agrees_with_the_cpu_across_a_resume(dataset, settings, on_cpu, tmp_path):
    train(dataset, tmp_path / "gpu", settings | {"train.max_steps": 7}, device="cuda")
    train(dataset, tmp_path / "gpu", settings, device="cuda")

    assert losses(tmp_path / "gpu") == pytest.approx(on_cpu, abs=1e-3)


@pytest.mark.parametrize(("backend", "workers"), [("nccl", 1), ("gloo", 2)])
def test_a_group_agrees_with_the_cpu(dataset, settings, on_cpu, tmp_path, backend, workers):
    in_group(begin(dataset, tmp_path / "gpu", settings), workers, backend, "cuda:0")

    assert losses(tmp_path / "gpu") == pytest.approx(on_cpu, abs=1e-3)


@pytest.mark.parametrize("loss", ["softmax", "bpr"])
def test_gode_cf_agrees_with_the_cpu(users_dataset, tmp_path, loss):
    settings = {"train.max_steps": 20, "model.loss": loss, "model.dropout": 0.1}
    on_cpu = train(users_dataset, tmp_path / "cpu", settings)
    [result] = in_group(begin(users_dataset, tmp_path / "gpu", settings), 1, "nccl", "cuda:0")

    assert losses(tmp_path / "gpu") == pytest.approx(losses(tmp_path / "cpu"), abs=1e-3)
    assert result["test"] == pytest.approx(on_cpu["test"], abs=0.02)


def test_auto_precision_is_bf16_from_ampere_on(dataset, settings, on_cpu, tmp_path):
    train(dataset, tmp_path / "gpu", settings | {"train.precision": "auto"}, device="cuda")

    expected = "bf16" if torch.cuda.get_device_capability() >= (8, 0) else "fp32"
    assert choose_precision("auto", torch.device("cuda")) == expected
    assert losses(tmp_path / "gpu") == pytest.approx(on_cpu, rel=0.02)
