"""The instructor's marks merge into totals and feedback, and are never lost."""

import csv

import pytest
from classroom import gradebook, hand_in, table, unsolved
from hypothesis import given, settings
from hypothesis import strategies as st

from oatlab.course.grading import sheets


@pytest.fixture
def out(grade, tiny_master, tmp_path):
    hand_in(tmp_path / "in", {f"{name}.ipynb": unsolved(tiny_master) for name in ("ab", "007")})
    assert "still to mark: 2" in grade()
    return tmp_path / "out"


def enter(out, student, **cells):
    """Edit marks.csv as a spreadsheet would, which also sorts it."""
    rows = [r | cells if r["student"] == student else r for r in table(out / "marks.csv")]
    with (out / "marks.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys([*rows[0], *cells]))
        writer.writeheader()
        writer.writerows(reversed(rows))


def test_marks_reach_totals_and_feedback_and_survive(grade, out):
    enter(out, "ab", mark="3.5", comment='Nearly, "but"\nnot quite', marker="first")
    for flags in ([], ["--rerun"]):
        assert "still to mark: 1" in grade(*flags)
        row = gradebook(out)["ab"]
        assert (row["why"], row["how"], row["total"], row["unmarked"]) == ("3.5", "0", "3.5", "0")
        page = (out / "feedback" / "ab.html").read_text(encoding="utf-8")
        assert "3.5 / 37.5" in page and "not quite" in page and "gives a reason" in page
        assert table(out / "marks.csv")[1]["marker"] == "first"
    other = (out / "feedback" / "007.html").read_text(encoding="utf-8")
    assert "not marked yet" in other and "gives a reason" not in other


def test_a_changed_answer_keeps_its_mark_and_is_flagged(grade, out, tiny_master):
    enter(out, "ab", mark="2")
    hand_in(out.parent / "in", {"ab.ipynb": unsolved(tiny_master, why="A better reason.")})
    for _ in range(2):
        assert "changed since: ab (why)" in grade()
    assert gradebook(out)["ab"]["total"] == "2"
    enter(out, "ab", answer="")
    assert "changed since" not in grade()


def test_marks_outlast_a_submission_that_goes_and_comes_back(grade, out, tiny_master):
    enter(out, "ab", mark="2")
    (out.parent / "in" / "ab.ipynb").unlink()
    assert "not counted, as nobody matches: ab (why)" in grade()
    assert [row["total"] for row in gradebook(out).values()] == ["0"]
    assert not (out / "feedback" / "ab.html").exists()
    hand_in(out.parent / "in", {"ab.ipynb": unsolved(tiny_master)})
    grade()
    assert gradebook(out)["ab"]["total"] == "2"


def test_marks_follow_a_student_whom_a_roster_renames(grade, out):
    enter(out, "ab", mark="2")
    (out / "r.csv").write_text("id,email\n55,ab@example.edu\n")
    grade("--roster", out / "r.csv")
    assert {name: row["total"] for name, row in gradebook(out).items()} == {"55": "2", "'007": "0"}
    grade()
    assert gradebook(out)["ab"]["total"] == "2"


def test_a_file_from_a_european_spreadsheet_with_a_code_mark_by_hand(grade, out):
    text = "Student;Question;Mark;Comment\r\n7;why;4,5;très bien\r\nAB;Scale.;6/10;\r\n"
    (out / "marks.csv").write_bytes(text.encode("cp1252"))
    for _ in range(2):
        grade()
        assert [row["total"] for row in gradebook(out).values()] == ["4.5", "6"]
    assert ";why;4,5;très bien;" in (out / "marks.csv").read_text(encoding="utf-8")


def test_marks_from_other_files_are_added(grade, out):
    enter(out, "ab", mark="1")
    more = hand_in(out, {"more.csv": b"question,student,mark\nwhy,ab,4\nwhy,007,\n"}) / "more.csv"
    assert "Replaced ab, why: 1 by 4" in grade("--marks", more)
    grade()
    assert [row["why"] for row in gradebook(out).values()] == ["", "4"]
    more.write_text("question,student,mark\nwhy,abc,4\n")
    assert "no such student" in grade("--marks", more, status=2)


def test_a_bad_mark_stops_the_command_and_changes_nothing(grade, out):
    for mark in ("6", "-1", "nan", "good", "4/10", "04-May"):
        enter(out, "ab", mark=mark)
        before = {path: path.read_bytes() for path in out.rglob("*.*")}
        said = grade(status=2)
        assert "marks.csv, line" in said and "Give 0 to 5" in said
        assert before == {path: path.read_bytes() for path in out.rglob("*.*")}
    (out / "marks.csv").write_text("question,student,mark\nwhy,ab,1\nwhy,ab,2\n")
    assert "line 3: ab has two rows" in grade(status=2)
    (out / "marks.csv").write_text("question,student,mark,version\nwhy,ab,1,2\n")
    assert "the version is 2" in grade(status=2)


def test_an_edited_gradebook_is_kept(grade, out):
    (out / "gradebook.csv").write_text("my own marks")
    assert "kept as gradebook-edited-1.csv" in grade()
    assert (out / "gradebook-edited-1.csv").read_text() == "my own marks"
    assert "kept as" not in grade()


def test_names_stay_text(grade, tiny_master, tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2", "+3", "a;=1", "<b>&", "0123", "1e5", "CON", "a b", "a_b"]
    hand_in(tmp_path / "in", {f"{name}.ipynb": unsolved(tiny_master) for name in names})
    grade()
    out = tmp_path / "out"
    for row in table(out / "gradebook.csv") + table(out / "marks.csv"):
        cells = [part for cell in row.values() for part in cell.split(";")]
        assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    assert {"'0123", "'1e5"} <= gradebook(out).keys()
    assert len(list(out.glob("feedback/*"))) == len(names)
    assert not any("<b>" in page.read_text(encoding="utf-8") for page in out.rglob("*.html"))
    enter(out, "'=1+1", mark="5")
    grade()
    assert gradebook(out)["'=1+1"]["total"] == "5"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("=+-@'\";,\t\n 01ea/", min_size=1, max_size=6).filter(lambda s: s == s.strip()))
def test_an_id_comes_back_from_a_csv_file_as_it_went_in(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    sheets.write(path, [["id", "name"], [sheets.Exact(text), "x"]])
    read = sheets.read(path, {"id", "name"}.__contains__, "")
    assert list(read.rows.values()) == [[text, "x"]]
