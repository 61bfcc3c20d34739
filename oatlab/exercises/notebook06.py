"""Testing robustness: the margin loss, the worst case over attacks, and a detector's AUROC."""

import torch
import torch.nn.functional as F
from torch import Tensor

from oatlab.exercises import Exercise


def _margin(logits: Tensor, labels: Tensor, *, mistake: str = "") -> Tensor:
    is_true = F.one_hot(labels, logits.shape[1]).bool()
    hidden = 0 if mistake == "zeroed" else -torch.inf
    others = logits if mistake == "not hidden" else logits.masked_fill(is_true, hidden)
    gap = others.amax(1) - logits[is_true]
    return -gap if mistake == "sign" else gap


def _worst_case(right: Tensor, *, mistake: str = "") -> Tensor:
    if mistake == "lowest":
        return right.float().mean(1).min()
    return (right.any(0) if mistake == "any" else right.all(0)).float().mean()


def _auroc(own: Tensor, other: Tensor, *, mistake: str = "") -> Tensor:
    gaps = own[:, None] - other[None, :]
    wins = (gaps > 0).float() if mistake == "no ties" else (gaps.sign() + 1) / 2
    return 1 - wins.mean() if mistake == "reversed" else wins.mean()


margin = Exercise(
    _margin,
    lambda answer: [
        answer(torch.tensor([[2.0, 0.5, 1], [-3, -1, -2], [0, 4, 1]]), torch.tensor([0, 1, 2]))
    ],
    "Work out the row [−3, −1, −2] with the label 1 on paper: the answer is −1.",
    {
        "Leave the true class out of the maximum.": "not hidden",
        "Hide the true class with −∞: 0 beats a negative logit.": "zeroed",
        "The attack raises it: wrong class less true class.": "sign",
    },
)

worst_case = Exercise(
    _worst_case,
    lambda answer: [answer(torch.tensor([[1, 1, 0, 1, 0], [1, 0, 1, 1, 0]]).bool())],
    "An image counts only if it is right in every row. Return a fraction.",
    {
        "The attacker chooses for each image, not once for all.": "lowest",
        "One successful attack is enough to break an image.": "any",
    },
)

auroc = Exercise(
    _auroc,
    lambda answer: [answer(torch.tensor([0.9, 0.6, 0.5, 0.8]), torch.tensor([0.5, 0.7, 0.3]))],
    "Compare every own image with every other one: own[:, None] against other[None, :].",
    {
        "A tie counts as half.": "no ties",
        "Count the pairs in which the own image is the surer.": "reversed",
    },
)
