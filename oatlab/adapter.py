"""A user's model as the rest of the kit expects one: float images in, a tensor of logits out."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from oatlab.messages import UserError, warn

HALF_TYPES = (torch.float16, torch.bfloat16)


class Adapter(nn.Module):
    """Calls `wrapped` on a copy of the images, in its own float type, and unwraps its logits."""

    def __init__(self, wrapped: nn.Module) -> None:
        super().__init__()
        self.wrapped, self.training = wrapped, wrapped.training

    def forward(self, images: Tensor) -> Tensor:
        dtype = next(self.wrapped.parameters(), images).dtype
        # A copy, because a first layer that works in place would change the caller's images.
        logits = logits_of(self.wrapped(images.to(dtype, copy=True)))
        last_operation = type(logits.grad_fn).__name__
        if self.wrapped.training and last_operation.startswith(("Softmax", "Sigmoid")):
            warn(
                "The model ends in a softmax or a sigmoid, but the loss needs logits, and applies "
                "a softmax itself. Remove that last layer, or the model will barely learn."
            )
        return logits


def logits_of(output: Any) -> Tensor:
    """The logits in a tensor, a dictionary, a named tuple or a Hugging Face output."""
    if isinstance(output, Mapping):
        output = output["logits"] if "logits" in output else list(output.values())
    output = getattr(output, "logits", output)
    if isinstance(output, tuple | list):
        matrices = [part for part in output if isinstance(part, Tensor) and part.ndim == 2]
        output = matrices[0] if len(matrices) == 1 else output
    if not isinstance(output, Tensor):
        raise UserError(
            f"The model returns a {type(output).__name__}, and it is not clear which part is the "
            'logits. Have it return them alone, or in a dictionary under "logits".'
        )
    # A head that is a convolution leaves N×K×1×1.
    return output.flatten(1) if output.shape[2:] == (1, 1) else output
