import re

import pytest
import torch

from recsys import InputError
from recsys.core import devices
from recsys.core.devices import choose_device, choose_precision
from recsys.core.warning_list import collecting
from recsys.distributed.cluster import Resources, choose_placement


@pytest.mark.parametrize(
    ("setting", "native", "expected"),
    [("auto", True, "bf16"), ("auto", False, "fp32"), ("fp32", True, "fp32")],
)
def test_auto_precision_asks_the_cpu(monkeypatch, setting, native, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})

    assert choose_precision(setting, torch.device("cpu")) == expected


OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update it"
OLD_GPU = "CUDA error: no kernel image is available for execution on the device\nFor debugging"


@pytest.fixture
def computer(monkeypatch, tmp_path):
    """Describes this machine: a PCI device, torch's CUDA, and the error of a first kernel."""

    def describe(vendor="0x10de", kind="0x030200", cuda="13.0", error=OLD_DRIVER):
        def ones(*_, **__):
            raise RuntimeError(error)

        (device := tmp_path / "sys/bus/pci/devices/0000:00:1e.0").mkdir(parents=True)
        (device / "vendor").write_text(f"{vendor}\n")
        (device / "class").write_text(f"{kind}\n")
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: error == OLD_GPU)
        monkeypatch.setattr(torch, "ones", ones)

    monkeypatch.setattr(devices, "_SYSTEM", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield describe


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({}, 'too old (found version 12040)". This torch is built for CUDA 13.0'),
        ({"error": OLD_GPU}, "needs driver 580 and a Turing GPU"),
        ({"cuda": "12.6"}, "needs driver 525"),
        ({"cuda": None}, "has no CUDA support"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_named_with_the_cause(computer, caplog, facts, cause):
    computer(**facts)

    with collecting():
        assert choose_device("auto") == choose_device("auto") == torch.device("cpu")
    [warning] = caplog.messages
    assert "runs on the CPU although the machine has a GPU" in warning and cause in warning
    with pytest.raises(InputError, match=re.escape(cause)):
        choose_device("cuda")


def test_a_full_gpu_is_an_error_and_no_reason_to_use_the_cpu(computer):
    computer(error="CUDA error: out of memory")

    with pytest.raises(InputError, match="what else is using it"):
        choose_device("auto")


@pytest.mark.parametrize("facts", [{"vendor": "0x8086"}, {"kind": "0x040300"}], ids=str)
def test_a_machine_without_such_a_gpu_gets_no_warning(computer, caplog, facts):
    computer(**facts)

    assert choose_device("auto").type == "cpu" and not caplog.messages


def test_a_user_who_wants_the_cpu_gets_no_warning(computer, caplog, monkeypatch):
    computer()
    choose_device("cpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    assert choose_device("auto").type == "cpu" and not caplog.messages


def test_a_gpu_that_ray_has_not_counted_is_named_too(computer, caplog):
    computer()

    assert (
        choose_placement("auto", "cpu", Resources({"CPU": 2}, {})).resource == "CPU"
        and not caplog.messages
    )
    assert choose_placement("auto", "auto", Resources({"CPU": 2}, {})).resource == "CPU"
    assert "too old" in caplog.text
