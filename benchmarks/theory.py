"""Time the theory layer against its budgets: `python benchmarks/theory.py`. Exits 1 on a miss."""

import statistics
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

from oatlab.theory import AdversarialModel, StandardModel, TsiprasModel, error_map
from oatlab.views import theory as plots
from oatlab.views.painter import Painter
from oatlab.views.style import png
from oatlab.views.theory.common import Explorer


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def median(call: Callable[[], object], trials: int) -> float:
    return statistics.median(milliseconds(call) for _ in range(trials))


def redraw(explorer: Explorer) -> float:
    """The slowest of five positions of each slider, from the new value to the finished PNG."""
    first = {name: slider.value for name, slider in explorer.sliders.items()}
    explorer.draw(**first)
    png(explorer.figure)
    painter = Painter(explorer.figure)

    def frame(values: dict[str, float]) -> None:
        painter.frame(explorer.draw(**values))

    moves = [
        first | {name: round(value) if name == "d" else value}
        for name, slider in explorer.sliders.items()
        for value in np.linspace(slider.low, slider.high, 5).tolist()
    ]
    print(f"  (the first frame also draws the axes: {milliseconds(partial(frame, first)):.0f} ms)")
    return max(median(partial(frame, values), 3) for values in moves)


def peak_megabytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report(name: str, value: float, budget: float, unit: str) -> bool:
    met = value < budget
    print(f"{name:<48}{value:8.2f} {unit}   budget {budget:g}{'' if met else '   MISSED'}")
    return met


def main() -> int:
    met, model = [], AdversarialModel(w1=1)
    for one in model, StandardModel(), TsiprasModel():
        met.append(report(f"{type(one).__name__}.exact()", median(one.exact, 200), 2, "ms"))
    grid = np.linspace(0, 5, 50)
    met.append(report("50×50 map", median(partial(error_map, 3, model, grid, grid), 5), 1000, "ms"))

    scarce = AdversarialModel(eta=0.3, lam=0.3, u=1, d=50)
    explorers = {
        "01 attack": plots.explore_attack(TsiprasModel()),
        "02 boundary": plots.explore_boundary(scarce, train_size=30),
        "03 boundary": plots.explore_boundary(StandardModel(w1=0, w2=0, kappa=2)),
        "01 trade-off": plots.explore_tradeoff(TsiprasModel()),
        "02 theorems": plots.explore_theorems(AdversarialModel(eta=0.1, w1=1, v=1)),
        "02 training": plots.explore_training(scarce, train_size=30),
        "03 label": plots.explore_label(StandardModel(t=0.9)),
        "03 training": plots.explore_training(StandardModel(w1=0, w2=0, kappa=2)),
    }
    for name, explorer in explorers.items():
        met.append(report(f"redraw, {name}", redraw(explorer), 200, "ms"))

    start = time.perf_counter()
    peak = peak_megabytes(partial(model.simulate, 10_000_000))
    name = f"10,000,000 samples, d = 20 ({time.perf_counter() - start:.1f} s), allocated"
    met.append(report(name, peak, 500, "MB"))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
