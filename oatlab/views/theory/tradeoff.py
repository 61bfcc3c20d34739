"""Notebook 01: accuracy against robustness in Tsipras' model."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from oatlab.theory import TsiprasModel
from oatlab.views.style import GUIDE, NONROBUST, ROBUST, figure
from oatlab.views.theory.common import EXACT, Explorer, footnote, legend, require_model, slider


def explore_tradeoff(model: TsiprasModel) -> Explorer:
    """The two classifiers' accuracy against the attack's budget, under sliders for η, λ, d, p."""
    require_model(model, TsiprasModel)
    sliders = {
        "eta": slider("η", 0.0, 0.6, model.eta, 0.01),
        "lam": slider("λ", 0.0, 1.2, model.lam, 0.01),
        "d": slider("d", 1, 1000, model.d, 1),
        "p": slider("p", 0.5, 1.0, model.p, 0.01),
    }
    fig, axes = figure(size=(8, 3.2))
    weak, robust = {"color": NONROBUST, **EXACT}, {"color": ROBUST, **EXACT}
    legend(fig, {"average of the weak features": weak, "sign(x1)": robust})
    average, feature = (axes.plot([], [], **style)[0] for style in (weak, robust))
    chosen = axes.axvline(0, color=GUIDE, linestyle=":")
    note = footnote(fig, 2)
    budgets = np.linspace(0, sliders["lam"].high, 120)
    axes.set(xlabel="attack budget λ (0 is no attack)", xlim=(0, budgets[-1]))
    axes.set(ylabel="exact accuracy (%)", ylim=(-3, 103))

    def draw(**values: float) -> list[Artist]:
        now = model.replace(**values)
        curve = [now.replace(lam=lam).exact() for lam in budgets]
        average.set_data(budgets, [100 * point.average_robust for point in curve])
        feature.set_data(budgets, [100 * point.feature_robust for point in curve])
        chosen.set_xdata([now.lam, now.lam])
        here = now.exact()
        note.set_text(
            f"Average: {here.average_standard:.1%} clean, {here.average_robust:.1%} attacked\n"
            f"sign(x1): {here.feature_standard:.1%} clean, {here.feature_robust:.1%} attacked"
        )
        return [average, feature, chosen, note]

    return Explorer(fig, draw, sliders)


def tradeoff_training(
    model: TsiprasModel, steps: int = 2000, learning_rate: float = 0.004
) -> Figure:
    """Weights and accuracies under standard training (top) and adversarial training (bottom)."""
    require_model(model, TsiprasModel)
    fig, rows = figure(2, 3, size=(10, 5), sharex=True, sharey="col")
    for (robust, weak, accuracy), adversarial in zip(rows, (False, True), strict=True):
        path = model.train(adversarial=adversarial, steps=steps, learning_rate=learning_rate)
        robust.plot(path.robust_weight, color=ROBUST, **EXACT)
        weak.plot(path.nonrobust_weight, color=NONROBUST, **EXACT)
        accuracy.plot(100 * path.standard_accuracy, color=GUIDE, label="clean", linewidth=1.3)
        accuracy.plot(100 * path.robust_accuracy, ":", color=GUIDE, label="robust", **EXACT)
        accuracy.legend(loc="center right", frameon=False)
        robust.set(ylabel="robust weight w1")
        weak.set(ylabel="sum of the weak weights")
        accuracy.set(ylabel="accuracy (%)", ylim=(-3, 103))
        weak.set_title("Adversarial training" if adversarial else "Standard training")
        ends = path.standard_accuracy[-1], path.robust_accuracy[-1]
        accuracy.set_title("ends at {:.1%} clean, {:.1%} robust".format(*ends), fontsize=9)
    for axes in rows[-1]:
        axes.set(xlabel="step", xscale="symlog", xlim=(0, max(steps, 1)))
    return fig
