"""`cuda_graph=True`: record a step's kernels once, and replay them on each new batch.

A small network keeps a GPU waiting for Python. A replay launches all its kernels in one call.
"""

import contextlib
import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from oatlab.messages import UserError
from oatlab.objectives import Batch
from oatlab.tuning.transfer import send


class Replay:
    """Stands in for `backward`, which fills the model's gradients and returns the losses."""

    def __init__(self, backward: Callable[[Batch], Tensor], model: nn.Module) -> None:
        self.backward, self.model = backward, model
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Batch) -> Tensor:
        graph = self.graph or self._record(batch)
        # The kernels read fixed addresses, so the new batch is copied over the recorded one.
        self.batch.images.copy_(batch.images)
        self.batch.labels.copy_(batch.labels)
        if self.batch.start is not None and batch.start is not None:
            self.batch.start.copy_(batch.start)
        self.numbers.copy_(_numbers(batch))
        graph.replay()
        for weight, gradient in self.gradients:
            weight.grad = gradient
        return self.losses.clone()

    def _record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        self.numbers = _numbers(batch)  # tensors, or the recording would keep today's α
        numbers: Any = self.numbers.unbind()
        self.batch = dataclasses.replace(batch, weights=numbers[:3], alpha=numbers[3])

        # A rehearsal lets the libraries set themselves up. It must not count for BatchNorm.
        statistics = [buffer.clone() for buffer in self.model.buffers()]
        stream, graph = torch.cuda.Stream(batch.images.device), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream), _no_reading_back():
            self.backward(self.batch)
        torch.cuda.current_stream().wait_stream(stream)
        for buffer, saved in zip(self.model.buffers(), statistics, strict=True):
            buffer.copy_(saved)

        with torch.cuda.graph(graph, stream=stream):
            self.losses = self.backward(self.batch)
        self.gradients = [(weight, weight.grad) for weight in self.model.parameters()]
        self.graph = graph
        return graph


def _numbers(batch: Batch) -> Tensor:
    numbers = torch.tensor([*batch.weights, batch.alpha], dtype=batch.labels.dtype)
    return send(numbers, batch.images.device)


@contextlib.contextmanager
def _no_reading_back() -> Iterator[None]:
    """Find what cannot be recorded beforehand: a failed recording leaves CUDA unusable."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        except RuntimeError as error:
            if "synchroniz" not in str(error):
                raise
            raise UserError(
                "This step cannot be recorded: a model or objective that reads a tensor's value, "
                "as .item() does, needs cuda_graph=False."
            ) from error
        finally:
            torch.cuda.set_sync_debug_mode(mode)
