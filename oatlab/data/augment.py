"""Random crop and flip, for a whole batch at once and on whichever device holds it."""

import torch
import torch.nn.functional as F
from torch import Tensor


def crop_and_flip(images: Tensor, generator: torch.Generator) -> Tensor:
    """Pad by an eighth of the side (4 px at 32), cut a random window, and mirror half of them."""
    count, _, height, width = images.shape
    pad = min(height, width) // 8
    device = images.device
    top, left = torch.randint(2 * pad + 1, (2, count), generator=generator, device=generator.device)
    mirror = torch.randint(2, (count,), generator=generator, device=generator.device)

    padded = F.pad(images, (pad, pad, pad, pad))
    both = torch.stack([padded, padded.flip(3)])
    # A view of every window of every image, so that choosing among them is one indexing step.
    windows = both.unfold(3, height, 1).unfold(4, width, 1)
    rows = torch.arange(count, device=device)
    return windows[mirror.to(device), rows, :, top.to(device), left.to(device)]
