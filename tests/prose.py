"""The figures that a page or a notebook states in its prose."""

import re
from pathlib import Path

import nbformat

ROOT = Path(__file__).parents[1]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "docs/*.md", "notebooks/*.ipynb")
    for path in sorted(ROOT.glob(pattern))
]
NUMBER = r"\d[\d,]*(?:\.\d+)?"
UNITS = r"%|×(?! ?\d)| (?:points?|times|ms|s|seconds|[KMG]B|[GT]FLOP)\b"
# A figure has decimals or a unit of measurement. Counts and settings, such as 1,000 images, do not.
FIGURE = re.compile(rf"(?<![\w.,/])(?:\d[\d,]*\.\d+(?![.\d]*\.\d)|\d[\d,]*(?={UNITS}))")
NOT_PROSE = re.compile(
    r"```.*?```|`[^`\n]*`|\$\$.*?\$\$|\$[^$\n]*\$|\]\([^)]*\)|<!-- from the records.*?<!-- end -->"
    r"|(?:Python|torch|NumPy|ipykernel|IPython|ipywidgets|JupyterLab|[Nn]otebook|Section) \d[\d.]*",
    re.S,
)


def text(page, without=()):
    """The page on one line, less its code, formulas, versions and the sections named."""
    path = ROOT / page
    if path.suffix == ".md":
        whole = path.read_text(encoding="utf-8")
    else:
        cells = nbformat.read(path, as_version=4).cells
        whole = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    whole = NOT_PROSE.sub(" ", whole)
    for heading in without:
        whole, count = re.subn(
            rf"^#+ {re.escape(heading)}\n.*?(?=^#|\Z)", "", whole, flags=re.M | re.S
        )
        assert count == 1, f"{page} has no section {heading!r}"
    return " ".join(whole.split())


def rounds_from(figure, output):
    """Whether a number that a benchmark printed rounds to `figure`."""
    places = len(figure.partition(".")[2])
    printed = (float(number.replace(",", "")) for number in re.findall(NUMBER, output))
    return any(f"{value:.{places}f}" == figure.replace(",", "") for value in printed)
