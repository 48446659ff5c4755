import pytest
import torch

from recsys.training.hardware import choose_precision


@pytest.mark.parametrize(
    ("setting", "native", "expected"),
    [("auto", True, "bf16"), ("auto", False, "fp32"), ("fp32", True, "fp32")],
)
def test_auto_precision_asks_the_cpu(monkeypatch, setting, native, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})

    assert choose_precision(setting, torch.device("cpu")) == expected
