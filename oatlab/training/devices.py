"""Choosing the device and the precision, naming the hardware, and sending it data."""

import contextlib
import platform
import re
from pathlib import Path

import torch

from oatlab.messages import UserError, warn


def choose_device(name: str = "auto", local_rank: int = 0) -> torch.device:
    """CUDA if there is a card that works, else Apple's MPS, else the CPU."""
    has_mps = torch.backends.mps.is_available()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    if name == "cpu" or (name == "mps" and has_mps):
        return torch.device(name)
    if found := re.fullmatch(r"cuda(?::(\d+))?", name):
        index = int(found[1] or local_rank)
        if torch.cuda.is_available() and index < torch.cuda.device_count():
            if problem := unsupported(index):
                warn(f"{problem} The CPU is used instead. `oatlab doctor` names the cure.")
                return torch.device("cpu")
            return torch.device("cuda", index)
    raise UserError(
        f"PyTorch sees no device {name!r} here. Use auto or cpu; `oatlab doctor` lists others."
    )


def unsupported(index: int = 0) -> str | None:
    """Why this PyTorch cannot use a card that it sees, if that is so."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    card = torch.cuda.get_device_capability(index)
    for kind, major, minor in builds:
        # Machine code runs on later cards of its own generation, and PTX on all later ones.
        if (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0]):
            return None
    if not builds:  # a build for AMD's cards
        return None
    name = f"{torch.cuda.get_device_name(index)} (compute capability {card[0]}.{card[1]})"
    return f"PyTorch {torch.__version__} was not built for the {name}."


def choose_precision(name: str, device: torch.device, resnet18: bool = False) -> torch.dtype | None:
    """The type for mixed precision, or None for plain fp32.

    On a CPU, "auto" is bf16 only where it was measured to gain 1.5× (docs/speed.md): for the kit's
    ResNet-18, on a processor with AVX-512's bf16 instructions.
    """
    if name == "auto" and device.type == "cpu" and resnet18 and _has_avx512_bf16():
        name = "bf16"
    if name == "auto" and device.type == "cuda":
        # A T4 (capability 7.5) claims bf16 but emulates it, slowly.
        name = "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp16"
    if name in ("bf16", "fp16") and not _has_hardware_for(name, device):
        warn(
            f"This {device.type.upper()} has no {name} arithmetic, and emulating it can be many "
            'times slower than fp32. Use precision="auto".'
        )
    return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(name)


def _has_avx512_bf16() -> bool:
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return has_instructions and _has_hardware_for("bf16", torch.device("cpu"))


def _has_hardware_for(precision: str, device: torch.device) -> bool:
    if device.type == "cuda":
        return precision == "fp16" or torch.cuda.get_device_capability(device)[0] >= 8
    if device.type != "cpu":
        return True
    # torch has only private names for these questions, and not in every release.
    supported = getattr(torch.ops.mkldnn, f"_is_mkldnn_{precision}_supported", lambda: False)()
    if precision == "bf16" and torch.backends.cpu.get_cpu_capability() == "AVX512":
        # oneDNN says yes to any AVX-512 processor, and emulates on the older ones.
        return supported and getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)()
    return supported


def describe(device: torch.device) -> str:
    """The hardware, in words, for a result's record."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):  # only Linux has this file
        text = Path("/proc/cpuinfo").read_text(encoding="utf-8")
        name = found[1] if (found := re.search(r"model name\s*: (.+)", text)) else name
    threads = "MPS" if device.type == "mps" else f"{torch.get_num_threads()} thread(s)"
    return f"{name}, {threads}, {platform.system()}"


def send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy through pinned memory, so that the host gathers the next batch while the GPU works."""
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
