"""Algorithm 1 of the paper: out-of-distribution augmented training (OAT).

`Run.train` is the loop of line 1, and `train_step` is its body. The rest is kept out of the way:
the sampler shuffles and augments, and the optimiser sees to precision, micro-batches and ranks.
"""

import torch
from torch import Tensor, nn

from oatlab.attacks import Attack, cross_entropy
from oatlab.objectives import Batch, Objective, weigh
from oatlab.training.batches import Sampler
from oatlab.training.optimiser import Optimiser


def train_step(
    model: nn.Module,
    sampler: Sampler,
    optimiser: Optimiser,
    alpha: float,
    attack: Attack | None,
    objective: Objective | None,
) -> tuple[Tensor, Tensor]:
    """Lines 2 to 9. Returns the loss, and each image's own."""
    # Lines 2 and 3: n/2 target images with their labels, and n/2 OOD images with the uniform one.
    x_target, y_target = sampler.draw("target")
    x_ood, t_uniform = sampler.draw("ood")
    x_pseudo, y_pseudo = sampler.draw("unlabelled")  # Eq. 23's third source; Algorithm 1 has none

    # One batch, because in separate passes BatchNorm would tell target from OOD by its statistics.
    images, labels, start = sampler.prepare(
        torch.cat([x_target, x_ood, x_pseudo]), torch.cat([y_target, t_uniform, y_pseudo])
    )
    w_target, w_ood, w_pseudo = sampler.weights  # ½, ½ and 0; the baseline has 1, 0 and 0
    weights = (w_target, alpha * w_ood, w_pseudo)  # ½ and α/2
    batch = Batch(images, labels, start, sampler.part_sizes, weights, alpha)

    # Lines 4 to 8: adversarial learning attacks both halves. Standard learning leaves them be.
    if objective is None:
        if attack is not None:
            images = attack(model, images, labels, start=start)
        losses = cross_entropy(model(images), labels)
    else:  # TRADES, or a method of your own, has its own attack and loss
        losses = objective(model, batch, attack or sampler.attack)

    # Line 9: θ ← θ − τ·∇(½·L_target + α/2·L_OOD).
    loss = weigh(losses, batch)
    optimiser.backward(loss)
    optimiser.step()
    return loss.detach(), losses.detach()
