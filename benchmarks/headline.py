"""The central experiment in a real JupyterLab and Chromium: its time, memory and slider.

    python benchmarks/headline.py

First the baseline and OAT-S train under the panel, on dark automobiles and bright horses. Then α
is dragged from 0 to 1 in mid-run. It needs the tests' packages, CIFAR-10 and CIFAR-100.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from browser import panel_driver
from browser.jupyter_driver import CHROMIUM_FLAGS, Lab, find_chromium, wait_until

PAIR = """
import resource, time, oatlab
from oatlab.training.devices import describe
began = time.perf_counter()
cars = oatlab.data.biased(oatlab.load("cifar10"), ("automobile", "horse"))
ood = oatlab.load("cifar100")
config = oatlab.Config(method="standard", steps=800, train_size=None, val_size=0)
baseline, oat = oatlab.Run(config, cars), oatlab.Run(config, cars, ood)
oatlab.live(baseline, cue="brightness")
oatlab.live(oat, baseline=baseline, cue="brightness")
seconds = time.perf_counter() - began
"""
PAIR_REPORT = """
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
print(f"{describe(oat.device)}. The pair, live, with loading: {seconds:.0f} s, {peak:.2f} GB")
for name, run in {"baseline": baseline, "OAT-S": oat}.items():
    print(f"{name}: {oatlab.evaluate(run.model, cars.test, []).accuracy['clean']:.1%}")
"""
DRAG = """
run = oatlab.Run(config.replace(alpha=0.0, steps=1200, validate_every=40), cars, ood)
oatlab.live(run, cue="brightness", pace=30)
"""
DRAG_REPORT = """
moved = next(step for step, alpha in enumerate(run.history["alpha"]) if alpha)
print(f"α was dragged to {run.alpha:g} at step {moved}. The conflicting group, every 40 steps:")
print(*(f"{100 * value:.0f}" for value in run.readings["conflicting"].values()))
"""


def report(notebook):
    notebook.wait_finished(timeout=600)
    print("".join(output["text"] for output in notebook.cells()[1]["outputs"]), end="")


def main():
    argparse.ArgumentParser(usage=__doc__).parse_args()
    os.environ.pop("OMP_NUM_THREADS", None)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)
        lab = Lab(browser, Path(folder))
        try:
            notebook = lab.open([PAIR, PAIR_REPORT])
            notebook.run_all()
            report(notebook)
            notebook.replace_cells([DRAG, DRAG_REPORT])
            notebook.run_all()
            wait_until(lambda: panel_driver.step(notebook) >= 380, "step 380", timeout=300)
            notebook.drag("α", 0.2)
            report(notebook)
        finally:
            lab.stop()


if __name__ == "__main__":
    main()
