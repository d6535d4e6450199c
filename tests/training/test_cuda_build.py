"""A GPU that the installed torch cannot use is named at once, with the build that can."""

import warnings
from pathlib import Path

import pytest
import torch
from toys import SHORT

from rcl.base.errors import UserError
from rcl.training.device import hardware
from rcl.training.device.cuda_build import why_cuda_is_unusable
from rcl.training.device.hardware import choose_device, tf32_switches, without_tf32

TOO_OLD = "The NVIDIA driver on your system is too old (found version {}). Please update."
CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


@pytest.fixture(autouse=True)
def cuda_build(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    hardware.tell_once.cache_clear()


@pytest.fixture(params=["warns", "has warned before"])
def driver(request, monkeypatch):
    def with_complaint(complaint):
        def is_available():
            if request.param == "warns":
                warnings.warn(f"CUDA initialization: {complaint}", stacklevel=1)
            return False

        def init():
            raise RuntimeError(complaint)

        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "init", init)

    return with_complaint


def gpu(monkeypatch, capabilities, built):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda d: capabilities[d.index])
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built)


def test_an_old_driver_is_told_once_and_the_run_takes_the_cpu(driver, command):
    driver(TOO_OLD.format(12020))
    status, out, err = command(*SHORT, "strategy=finetune")
    first, second = err.splitlines()
    assert (status, "Device cpu" in out) == (0, True)
    assert "runs on the CPU" in first
    assert "supports CUDA 12.2, and this torch was built for CUDA 13.0" in first
    assert f"torch=={torch.__version__.partition('+')[0]} torchvision==" in second
    assert second.endswith("--index-url https://download.pytorch.org/whl/cu126")


def test_an_old_driver_refuses_a_run_that_asks_for_cuda(driver, command):
    driver(TOO_OLD.format(11040))
    status, _, err = command("device=cuda")
    assert status == 2
    assert "supports CUDA 11.4" in err
    assert err.endswith("\nUpdate the driver.\n")  # no build of this torch would run on it


@pytest.mark.parametrize(
    "complaint", ["Found no NVIDIA driver on it", "No CUDA GPUs are available"]
)
def test_a_machine_without_a_gpu_hears_nothing(driver, complaint, capsys):
    driver(complaint)
    assert (choose_device("auto").type, capsys.readouterr().err) == ("cpu", "")


def test_any_other_failure_to_start_is_passed_on(driver):
    driver("CUDA unknown error. And more")
    assert why_cuda_is_unusable().startswith("CUDA does not start: CUDA unknown error.\n")


@pytest.mark.parametrize("tool", [None, "nvidia-smi"])
def test_a_cpu_build_is_named_only_where_a_driver_is_installed(monkeypatch, tool):
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr("shutil.which", lambda _: tool)
    assert ("built without CUDA" in str(why_cuda_is_unusable())) == bool(tool)


@pytest.mark.parametrize(
    ("capability", "built", "ending"),
    [
        ((7, 0), CUDA_13, "cu126"),
        ((6, 1), [*CUDA_13, "compute_120"], "cu126"),
        ((12, 0), CUDA_12, "cu130"),
        ((3, 7), CUDA_13, "\nUse device=cpu."),
    ],
)
def test_a_gpu_without_kernels_is_refused(monkeypatch, capability, built, ending):
    gpu(monkeypatch, [capability], built)
    with pytest.raises(UserError, match=r"^cuda:0 \(Tesla\) is an sm_") as refusal:
        choose_device("auto")
    assert str(refusal.value).endswith(ending)


@pytest.mark.parametrize(
    ("capability", "built"),
    [((7, 5), CUDA_13), ((8, 9), CUDA_13), ((12, 0), ["sm_90a", "compute_90"]), ((7, 0), CUDA_12)],
)
def test_a_gpu_with_kernels_is_chosen(monkeypatch, capability, built):
    gpu(monkeypatch, [capability], built)
    assert choose_device("auto") == torch.device("cuda", 0)


def test_a_sweep_refuses_such_a_gpu_before_any_job(monkeypatch, command):
    gpu(monkeypatch, [(9, 0), (7, 0)], CUDA_13)
    status, _, err = command("-m", "seed=0,1")
    assert (status, err.startswith("cuda:1 "), Path("outputs").exists()) == (2, True, False)


def test_tf32_is_off_for_a_gpus_run_alone():
    assert tf32_switches() == (True, False)  # torch's defaults
    with without_tf32(torch.device("cuda")):
        assert tf32_switches() == (False, False)
        assert not torch.backends.cudnn.allow_tf32  # which torch.compile reads
    assert tf32_switches() == (True, False)
