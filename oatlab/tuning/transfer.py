"""Getting data onto a GPU without making the host wait for it."""

import torch
from torch import Tensor


def resident(images: Tensor, device: torch.device) -> Tensor:
    """Keep a set on the GPU if it takes under a tenth of the free memory."""
    if device.type == "cuda" and images.numel() < torch.cuda.mem_get_info(device)[0] / 10:
        return images.to(device)
    return images


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy through pinned memory, so that the host gathers the next batch while the GPU works."""
    if device.type == "cuda" and tensor.device.type == "cpu":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
