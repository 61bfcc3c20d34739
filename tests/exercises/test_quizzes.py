"""Every quiz has the course's format, which the site and the slides rely on."""

import re
from pathlib import Path

import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))
QUESTION = re.compile(r"^\*\*\d\. .+?\*\*$", re.M | re.S)
CHOICE = re.compile(r"<details><summary>.+?</summary>\n\n(Right|No)\. .+?\n\n</details>", re.S)
QUIZZES = [
    pytest.param(cell.source, id=path.stem)
    for path in NOTEBOOKS
    for cell in nbformat.read(path, as_version=4).cells
    if "quiz" in cell.metadata.get("tags", [])
]


@pytest.mark.parametrize("quiz", QUIZZES)
def test_three_questions_have_one_right_choice_each_in_varied_places(quiz):
    heading, *questions = QUESTION.split(quiz)
    verdicts = [CHOICE.findall(question) for question in questions]
    assert heading.strip() == "## Check yourself" and len(questions) == 3
    assert sum(map(len, verdicts)) == quiz.count("<details>")
    assert all(it.count("Right") == 1 and "No" in it for it in verdicts)
    assert len({it.index("Right") for it in verdicts}) > 1
