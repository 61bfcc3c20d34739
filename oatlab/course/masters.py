"""One master notebook gives the student's copy, the solution copy and the marking scheme.

    master = find_master("assignment1")      # or the path of an instructor's own
    nbformat.write(student_copy(master, course_seed), "assignment1.ipynb")

markup.py lists a master's markers; marking.py marks what comes back.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from oatlab.course import markup
from oatlab.course.checks import pack
from oatlab.course.editions import STUB, Edition, stream
from oatlab.course.markup import Part
from oatlab.messages import UserError

__all__ = [
    "DEFAULT_COURSE_SEED",
    "Master",
    "Part",
    "find_master",
    "is_master",
    "solution_copy",
    "student_copy",
]

# A course seed is any number or text; 7 and "7" are the same. This one is public.
DEFAULT_COURSE_SEED = 0
# Only a clone has this folder: the wheel, which students install, holds no master.
FOLDER = Path(__file__).resolve().parents[2] / "notebooks" / "assignments"
PLACEHOLDER = "*Write here, and keep the line above.*"
_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}


@dataclass(frozen=True)
class Master:
    name: str  # the file's stem, such as "assignment1"
    path: Path
    parts: tuple[Part, ...]  # in order. A Scheme has the same, with a course's variant written in.
    notebook: NotebookNode = field(repr=False)


def find_master(name_or_path: str | Path) -> Master:
    """One of the kit's masters by name, or any master by path."""
    path, name = Path(name_or_path), str(name_or_path)
    if not path.is_file():
        names = sorted(each.stem for each in FOLDER.glob("*.ipynb"))
        if name in names:
            path = FOLDER / f"{name}.ipynb"
        elif not names and re.fullmatch(r"assignment\d|project", name):
            raise UserError(
                f"This install has no {name}: masters hold the solutions, so only a clone of the "
                f"repository has them. Give the path of its notebooks/assignments/{name}.ipynb."
            )
        else:
            choice = f", or one of {', '.join(names)}" if names else ""
            raise UserError(f"There is no master {name!r}. Give a master's path{choice}.")
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except Exception as error:
        raise UserError(f"{path} cannot be read as a notebook: {error}") from error
    return Master(path.stem, path, _parts(notebook, path), notebook)


def is_master(notebook: NotebookNode) -> bool:
    """Whether a notebook has a master's markers, and so must not be handed out as it is."""
    marker = re.compile(r"^\s*# (EXERCISE|QUESTION|CHECK|BEGIN SOLUTION)\b", re.M)
    return any(marker.search(cell.source) for cell in notebook.cells)


def student_copy(master: Master, course_seed: int | str = DEFAULT_COURSE_SEED) -> NotebookNode:
    """The assignment with its checks, and no solution, rubric, output or seed. It needs the kit."""
    return _copy(master, course_seed, solved=False)


def solution_copy(master: Master, course_seed: int | str = DEFAULT_COURSE_SEED) -> NotebookNode:
    """The student's copy, filled in, with each written part's rubric."""
    return _copy(master, course_seed, solved=True)


def heading(part: Part, number: int) -> str:
    return f"### Part {number}. {part.title} ({part.points:g} point{'s' * (part.points != 1)})"


def _parts(notebook: NotebookNode, path: Path) -> tuple[Part, ...]:
    texts = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    parts = tuple(filter(None, map(markup.read_part, texts)))
    if not parts:
        raise UserError(
            f"{path} is not a master: no text cell begins with '# EXERCISE' or '# QUESTION'. "
            "See 'Writing a master' in docs/assignments.md."
        )
    ids, checked = [part.id for part in parts], list(filter(None, map(markup.checked_name, code)))
    exercises = [part.id for part in parts if part.kind == "code"]
    for name in ids + checked:
        if ids.count(name) > 1:
            raise UserError(f"{path} has two parts named {name}. Rename one.")
        solved = any(f"def {name}(" in cell and "# BEGIN SOLUTION" in cell for cell in code)
        found = (name in exercises, solved, checked.count(name) == 1)
        if (name in exercises or name in checked) and not all(found):
            raise UserError(
                f"In {path}, {name} needs three cells: '# EXERCISE {name} …', one that defines "
                f"{name} with a '# BEGIN SOLUTION' block, and one '# CHECK {name}'."
            )
    return parts


def _copy(master: Master, course_seed: int | str, solved: bool) -> NotebookNode:
    edition = Edition(master.notebook, course_seed)
    cells: list[NotebookNode] = []
    for index, cell in enumerate(edition.cells):
        if cell.cell_type == "code":
            made = [new_code_cell(_code(cell.source, edition, solved), id=f"cell-{index}")]
        else:
            made = _text(cell, edition, solved, f"cell-{index}")
        for each in made:
            markup.refuse_stray_markers(each.source)
        cells += made
    first_code = next((i for i, cell in enumerate(cells) if cell.cell_type == "code"), len(cells))
    cells.insert(first_code, _checks_cell(master, edition))
    metadata = {"kernelspec": _KERNEL, "language_info": {"name": "python"}}
    return new_notebook(cells=cells, metadata=metadata)


def _code(source: str, edition: Edition, solved: bool) -> str:
    if name := markup.checked_name(source):
        return f'check("{name}", {name})'
    if solved:
        return markup.with_solutions(source)
    is_exercise = any(f"def {part.id}(" in source for part in edition.parts)
    return markup.without_solutions(source, STUB if is_exercise else "...  # Your code goes here.")


def _text(cell: NotebookNode, edition: Edition, solved: bool, cell_id: str) -> list[NotebookNode]:
    part = markup.read_part(cell.source)
    if part is None:
        texts = {cell_id: cell.source.replace("{{PARTS}}", _table(edition.parts))}
    else:
        texts = {cell_id: f"{heading(part, edition.parts.index(part) + 1)}\n\n{part.question}"}
    if part and part.kind == "written":
        answer = f"{part.solution}\n\n**Rubric**\n\n{part.rubric}" if solved else PLACEHOLDER
        texts[f"answer-{part.id}"[:64]] = f"**Your answer ({part.id})**\n\n{answer}"
    cells = [new_markdown_cell(text, id=key) for key, text in texts.items()]
    for each in cells:  # A picture goes only where it is shown: it may be part of an answer.
        pictures = cell.get("attachments", {}).items()
        if shown := {name: data for name, data in pictures if f"attachment:{name}" in each.source}:
            each["attachments"] = shown
    return cells


def _table(parts: tuple[Part, ...]) -> str:
    rows = [
        f"| {number} | {part.title} | {part.kind} | {part.points:g} |"
        for number, part in enumerate(parts, 1)
    ]
    return "\n".join(["| Part | | Kind | Points |", "|--:|:--|:--|--:|", *rows])


def _checks_cell(master: Master, edition: Edition) -> NotebookNode:
    names = [part.id for part in edition.parts if part.kind == "code"]
    checks = {name: edition.check(name, stream("visible", name)) for name in names}
    source = (
        "# @title Run this cell first: it loads the checks.\n"
        f"# oatlab assignment {master.name!r}, variant {edition.stamp}\n"
        "from oatlab.course.checks import Checks\n\n"
        f'check = Checks("{pack(checks)}")'
    )
    folded = {"jupyter": {"source_hidden": True}, "cellView": "form"}  # in JupyterLab, on Colab
    return new_code_cell(source, id="checks", metadata=folded)
