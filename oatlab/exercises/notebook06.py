"""Testing robustness: the margin loss, and the worst case over attacks."""

import torch
import torch.nn.functional as F
from torch import Tensor

from oatlab.exercises.gpu import on_gpu
from oatlab.exercises.tensors import TensorExercise


def _margin(logits: Tensor, labels: Tensor, *, mistake: str = "") -> Tensor:
    is_true = F.one_hot(labels, logits.shape[1]).bool()
    hidden = 0 if mistake == "zeroed" else -torch.inf
    others = logits if mistake == "not hidden" else logits.masked_fill(is_true, hidden)
    return others.amax(1) - logits[is_true]


def _worst_case(right: Tensor, *, mistake: str = "") -> Tensor:
    if mistake == "lowest":
        return right.float().mean(1).min()
    return (right.any(0) if mistake == "any" else right.all(0)).float().mean()


LOGITS = [[2.0, 0.5, 1], [-3, -1, -2], [0, 4, 1], [3, 1, -2]]

margin = TensorExercise(
    _margin,
    lambda answer: [
        answer(*on_gpu([torch.tensor(LOGITS, requires_grad=True), torch.tensor(labels)]))
        for labels in ([0, 1, 2, 1], [1, 0, 0, 1])  # A batch need not hold every class.
    ],
    "Work out the row [−3, −1, −2] with the label 1 on paper: the answer is −1.",
    {
        "Leave the true class out of the maximum.": "not hidden",
        "Hide the true class with −∞: 0 beats a negative logit.": "zeroed",
    },
)

worst_case = TensorExercise(
    _worst_case,
    lambda answer: [answer(on_gpu(torch.tensor([[1, 1, 0, 1, 0], [1, 0, 1, 1, 0]]).bool()))],
    "An image counts only if it is right in every row. Return a fraction.",
    {
        "The attacker chooses for each image, not once for all.": "lowest",
        "One successful attack is enough to break an image.": "any",
    },
)
