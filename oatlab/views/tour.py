"""The two slider figures of the tour."""

from collections.abc import Callable

import numpy as np
import torch
from matplotlib.artist import Artist
from torch import Tensor

from oatlab.theory import AdversarialModel
from oatlab.training import Run
from oatlab.views import style
from oatlab.views.sliders import Slider, explore

__all__ = ["explore_attack", "explore_theorem_2"]

SHOWN, TESTED = 4, 200  # images
BUDGETS = np.arange(0, 8.5, 0.5)  # in 255ths


def explore_attack(run: Run, attack: Callable[..., Tensor]) -> None:
    """Test images before and after `attack(model, images, labels, eps)`, under a slider for ε."""
    test = (run.target.test or run.target.train)[:TESTED]
    assert test.labels is not None
    clean, labels, was_training = test.images / 255, test.labels, run.model.training
    run.model.eval()
    try:  # Every attack is made now, so that the slider has only to paint.
        on_device = clean.to(run.device), labels.to(run.device)
        attacked = [attack(run.model, *on_device, eps / 255).detach() for eps in BUDGETS.tolist()]
        with torch.no_grad():
            beliefs = [run.model(images).softmax(1).cpu() for images in attacked]
    finally:
        run.model.train(was_training)
    accuracy = [100 * float((belief.argmax(1) == labels).float().mean()) for belief in beliefs]

    made, _ = style.figure(size=(10, 4.1))
    made.clear()
    grid = made.add_gridspec(2, SHOWN + 1, width_ratios=[1] * SHOWN + [2.1], wspace=0.05)
    pictures, verdicts = [], []
    for index in range(SHOWN):
        above, below = made.add_subplot(grid[0, index]), made.add_subplot(grid[1, index])
        above.imshow(_pixels(clean[index]), interpolation="nearest")
        above.set_title(f"a {run.target.classes[labels[index]]}", fontsize=11, parse_math=False)
        pictures.append(below.imshow(_pixels(clean[index]), interpolation="nearest"))
        verdicts.append(below.set_title("", fontsize=11, parse_math=False))
        for axes, name in ((above, "clean"), (below, "attacked")):
            axes.set(xticks=[], yticks=[], ylabel=name if index == 0 else "", frame_on=False)
    style.style_axes(curve := made.add_subplot(grid[:, SHOWN]))
    curve.plot(BUDGETS, accuracy, color=style.BASELINE, linewidth=2)
    curve.set(xlabel="ε × 255", ylabel=f"accuracy on {len(test)} images (%)", ylim=(-3, 103))
    (dot,) = curve.plot([], [], "o", color=style.BASELINE, markersize=9)

    def draw(eps: float) -> list[Artist]:
        at = int(np.abs(BUDGETS - eps).argmin())
        for index, (picture, verdict) in enumerate(zip(pictures, verdicts, strict=True)):
            picture.set_data(_pixels(attacked[at][index]))
            confidence, guess = beliefs[at][index].max(0)
            right = guess == labels[index]
            verdict.set_text(
                f"{'✓' if right else '✗'} {run.target.classes[guess]}, {confidence:.0%}"
            )
            verdict.set_color("black" if right else style.TWIN)
        dot.set_data([BUDGETS[at]], [accuracy[at]])
        return [*pictures, *verdicts, dot]

    explore(made, draw, eps=Slider("ε × 255", 0.0, BUDGETS[-1], 4.0, 0.5))


def explore_theorem_2(model: AdversarialModel) -> None:
    """Eq. 7 and the exact gradients against η, under a slider for λ."""
    etas = 5 * np.linspace(0, 1, 30) ** 2  # closer together near 0, where the curve bends
    made, axes = style.figure(size=(8, 3.6))
    (nonrobust,) = axes.plot([], [], color=style.NONROBUST, lw=3, label="a non-robust weight")
    (robust,) = axes.plot([], [], color=style.ROBUST, lw=3, label="the robust weight")
    (paper,) = axes.plot([], [], "--", color=style.PAPER, label="Theorem 2: ½(η + λ)")
    axes.set(xlim=(0, 5), xlabel="η, the strength of the non-robust features")
    axes.set(ylim=(-0.2, 3.6), ylabel="expected gradient on OOD data")
    axes.legend(loc="upper left", frameon=False)

    def draw(lam: float) -> list[Artist]:
        models = [model.replace(eta=eta, lam=lam) for eta in etas]
        exact = [one.exact() for one in models]
        nonrobust.set_data(etas, [result.grad_nonrobust for result in exact])
        robust.set_data(etas, [result.grad_robust for result in exact])
        paper.set_data(etas, [one.paper().grad_nonrobust for one in models])
        return [nonrobust, robust, paper]

    explore(made, draw, lam=Slider("λ (attack)", 0.0, max(2.0, model.lam), model.lam, 0.05))


def _pixels(image: Tensor) -> np.ndarray:
    return image.clamp(0, 1).expand(3, -1, -1).permute(1, 2, 0).cpu().numpy()
