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
# A page may state any number that its benchmark printed.
SAVED = {
    "docs/evaluation.md": "peers",
    "docs/instructors.md": "notebooks",
    **{
        f"docs/{it}.md": it
        for it in ("assignments", "colab", "data", "panel", "sourcing", "speed", "theory")
    },
}
NUMBER = r"\d[\d,]*(?:\.\d+)?"
UNITS = r"%|×(?! ?\d)| (?:points?|times|ms|s|seconds|[KMG]B|[GT]FLOP)\b"
# A figure has decimals or a unit of measurement. Counts and settings, such as 1,000 images, do not.
FIGURE = re.compile(rf"(?<![\w.,/])(?:\d[\d,]*\.\d+(?![.\d]*\.\d)|\d[\d,]*(?={UNITS}))")
# A count is any other whole number from 100 up, but a year.
COUNT = re.compile(
    rf"(?<![\w.,/-])(?!(?:19|20)\d\d\b)(?:\d{{1,3}}(?:,\d{{3}})+|\d{{3,}})(?![\w/]|[.,]\d|{UNITS})"
)
NOT_PROSE = re.compile(
    r"```.*?```|`[^`\n]*`|\$\$.*?\$\$|\$[^$\n]*\$|\]\([^)]*\)|<!-- from the records.*?<!-- end -->"
    r"|(?:Python|torch|NumPy|ipykernel|IPython|ipywidgets|JupyterLab|[Nn]otebook|Section) \d[\d.]*",
    re.S,
)


def cells(path, kind):
    """A notebook's "code" or "markdown" cells."""
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


def text(page):
    """The page on one line, less its code, formulas and versions."""
    path = ROOT / page
    if path.suffix == ".md":
        whole = path.read_text(encoding="utf-8")
    else:
        whole = "\n".join(cell.source for cell in cells(path, "markdown"))
    return " ".join(NOT_PROSE.sub(" ", whole).split())


def saved(page):
    """What the page's benchmark printed."""
    file = ROOT / f"benchmarks/recorded/{SAVED.get(page)}.txt"
    return file.read_text(encoding="utf-8") if page in SAVED else ""


def printed(pattern):
    """What a committed notebook's cells printed."""
    code = cells(next(ROOT.glob(pattern)), "code")
    return "".join(output.get("text", "") for cell in code for output in cell.outputs)


def rounds_from(figure, output):
    """Whether a number that a benchmark printed rounds to `figure`."""
    places = len(figure.partition(".")[2])
    printed = (float(number.replace(",", "")) for number in re.findall(NUMBER, output))
    return any(f"{value:.{places}f}" == figure.replace(",", "") for value in printed)


def number(count):
    return int(count.replace(",", ""))
