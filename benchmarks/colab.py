"""Run handouts top to bottom in Chromium, with Colab's version of Python and of every package.

    python benchmarks/colab.py --python python3.13 [NAME ...] [--scale quick] [--pictures DIR]

The first call makes .venv-colab-full from .ci/colab-full.txt, which takes minutes and about 6 GB.
That environment has neither the kit nor JupyterLab. Each handout gets a new session and an empty
folder, and a mock Drive that holds OATLAB_DATA. Linux only; it needs the tests' packages.
"""

import argparse
import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

from oatlab.cli import main as oatlab

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from browser import colab_driver
from browser.jupyter_driver import CHROMIUM_FLAGS, ROOT, find_chromium, wait_until

PINS = ROOT / ".ci/colab-full.txt"
# It goes after the last cell, to find the α of every step that any run has taken.
ALPHAS = """
import gc, oatlab
runs = [each for each in gc.get_objects() if type(each) is oatlab.Run]
print(*{round(alpha, 2) for run in runs for alpha in run.history["alpha"]})
"""


def environment(folder: Path, base_python: str) -> Path:
    python = folder / "bin/python"
    if not python.exists():
        subprocess.run([base_python, "-m", "venv", folder], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qq", "-r", PINS], check=True)
    return python


def write_handout(name: str, scale: str | None, path: Path) -> None:
    name, _, solution = name.partition(":")
    with contextlib.redirect_stdout(io.StringIO()):
        status = oatlab(["handout", name, "--out", str(path), *["--solution"] * bool(solution)])
    assert status == 0
    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.update(outputs=[], execution_count=None)
            if scale:
                cell.source = re.sub(r'(?m)^SCALE = "\w+"', f'SCALE = "{scale}"', cell.source)
    notebook.cells.append(nbformat.v4.new_code_cell(ALPHAS))
    nbformat.write(notebook, path)


def play(notebook: colab_driver.ClassicNotebook) -> str:
    """Run all. Drag α in the first panel that lasts long enough, then a slider of each figure."""
    page, alpha = notebook.page, None
    notebook.run_all()
    while notebook.running():
        if alpha is None:
            alpha = notebook.drag_running_panel(0.3)
        page.wait_for_timeout(300)
    notebook.wait_finished()
    cells = notebook.cells()
    printed = "".join(str(out.get("text", "")) for cell in cells for out in cell.get("outputs", []))
    # The kit's own warnings are about a model, such as one trained for two steps.
    complaints = re.findall(r".*(?:(?<!Oatlab)Warning:|packages are missing).*", printed)
    assert not complaints, complaints
    if alpha is not None:
        trained_with = [
            float(word) for word in notebook.output(len(cells) - 1).inner_text().split()
        ]
        assert alpha in trained_with, (alpha, trained_with)

    figures = page.locator(".output:has(.widget-slider):has(img.widget-image)").all()
    for figure in figures:
        before = notebook.picture(figure)
        notebook.drag("", 0.83, figure)
        wait_until(lambda: notebook.picture(figure) != before, "a new picture")  # noqa: B023
        assert figure.get_by_role("alert").count() == 0
    panel = "no panel dragged" if alpha is None else f"trained at the dragged α = {alpha}"
    marks = f"; checks: {printed.count('✓')} ✓, {printed.count('✗')} ✗" * ("checks pass" in printed)
    return f"{panel}; {len(figures)} figures redrawn by a slider{marks}"


def main() -> None:
    masters = [path.stem for path in sorted(ROOT.glob("notebooks/assignments/*.ipynb"))]
    course = [path.stem for path in sorted(ROOT.glob("notebooks/*.ipynb"))]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="00_tour, assignment1, assignment1:solution, ...")
    parser.add_argument("--python", default="python3.13", help="to make the environment with")
    parser.add_argument("--env", type=Path, default=ROOT / ".venv-colab-full")
    parser.add_argument("--scale", help="in place of a notebook's own SCALE")
    parser.add_argument("--pictures", type=Path, help="a folder for a screenshot of each cell")
    args = parser.parse_args()
    names = args.names or course + [name + copy for name in masters for copy in ("", ":solution")]

    python = environment(args.env.resolve(), args.python)
    before = colab_driver.installed(python)
    assert not {"oatlab", "jupyterlab"} & {name.lower() for name in before}
    shown = ("torch", "numpy", "matplotlib", "ipykernel", "ipywidgets", "notebook")
    version = subprocess.check_output([python, "--version"], text=True).strip()
    print(version, *(f"{name} {before[name]}" for name in shown), sep=", ")
    failed = False
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)
        for name in names:
            with tempfile.TemporaryDirectory() as folder:
                handout, home, drive = (
                    Path(folder, each) for each in ("a.ipynb", "home", "MyDrive")
                )
                (drive / "oatlab").mkdir(parents=True)
                if data := os.environ.get("OATLAB_DATA"):
                    (drive / "oatlab/data").symlink_to(Path(data).resolve())
                write_handout(name, args.scale, handout)
                began = time.monotonic()
                with colab_driver.session(browser, python, handout, home, drive) as notebook:
                    try:
                        result = play(notebook)
                    except AssertionError as error:
                        result, failed = f"FAILED: {error}", True
                    if args.pictures:
                        notebook.photograph(args.pictures / name.replace(":", "-"))
                size, seconds = handout.stat().st_size / 1e6, time.monotonic() - began
                print(f"{name:<28}{size:4.1f} MB {seconds:5.0f} s  {result}", flush=True)
    assert colab_driver.installed(python) == before
    print(f"All {len(before)} installed packages have the versions that they had.")
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
