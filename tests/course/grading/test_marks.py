"""The instructor's marks merge into totals and feedback, and are never lost."""

import os
import shutil
import time
from pathlib import Path

import pytest
from classroom import column, enter, gradebook, hand_in, table, unsolved, work
from hypothesis import given, settings
from hypothesis import strategies as st

from oatlab.cli import main
from oatlab.course.grading import sheets


@pytest.fixture
def out(grade, tiny_master, tmp_path):
    hand_in(tmp_path / "in", {f"{name}.ipynb": unsolved(tiny_master) for name in ("ab", "007")})
    assert "still to mark: 2" in grade()
    return tmp_path / "out"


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


def test_a_rewritten_answer_gets_neither_the_old_mark_nor_the_old_comment(grade, out, tiny_master):
    enter(out, "ab", mark="2", comment="Too short.", marker="first")
    hand_in(out.parent / "in", {"ab.ipynb": unsolved(tiny_master, why="A better reason.")})
    for _ in range(2):
        assert "changed since (1): ab" in grade()
    page = out / "feedback" / "ab.html"
    assert (gradebook(out)["ab"]["why"], gradebook(out)["ab"]["unmarked"]) == ("", "1")
    assert "Too short." not in page.read_text(encoding="utf-8")
    row = table(out / "marks.csv")[1]
    assert (row["mark"], row["comment"], row["marker"]) == ("", "", "first")
    assert "“2”" in row["note"] and "Too short." in row["note"]
    enter(out, "ab", mark="2")
    assert "changed since" not in grade()
    assert gradebook(out)["ab"]["why"] == "2"
    assert "Too short." not in page.read_text(encoding="utf-8")


def test_the_same_answer_in_a_new_file_keeps_its_mark(grade, out, tiny_master):
    enter(out, "ab", mark="2")
    hand_in(out.parent / "in", {"ab.ipynb": unsolved(tiny_master, extra=["x = 1"])})
    assert "changed since" not in grade()
    assert column(out, "why")["ab"] == "2"


def test_a_copy_filled_in_after_a_resubmission_marks_the_answer_that_it_showed(
    grade, out, tiny_master
):
    enter(out, "ab", mark="2")
    copy = (out / "marks.csv").rename(out / "copy.csv")
    hand_in(out.parent / "in", {"ab.ipynb": unsolved(tiny_master, why="A better reason.")})
    grade()
    assert "changed since (1): ab" in grade("--marks", copy)
    assert column(out, "why")["ab"] == ""


@pytest.mark.parametrize(
    "body, helper, due",
    [("FACTOR * x", "-x", "10"), ("FACTOR * same(x)", "x", "10"), ("same(x)", "-x", "")],
    ids=["corrected", "its helper corrected", "still wrong"],
)
def test_partial_credit_does_not_outlive_the_code(grade, tiny_master, tmp_path, body, helper, due):
    def submit(body, helper):
        notebook = work(tiny_master, f"return {body}", extra=[f"def same(x): return {helper}"])
        hand_in(tmp_path / "in", {"ab.ipynb": notebook})
        return grade()

    submit("FACTOR * same(x)", "-x")
    (tmp_path / "credit.csv").write_text("question,student,mark\nscale,ab,7\n")
    grade("--marks", tmp_path / "credit.csv")
    assert column(tmp_path / "out", "scale") == {"ab": "7"}
    assert "changed since (1): ab" in submit(body, helper)
    grade("--marks", tmp_path / "credit.csv")
    assert column(tmp_path / "out", "scale") == {"ab": due}


def test_a_chosen_file_counts_until_a_newer_one_comes(grade, out, tiny_master):
    hand_in(out.parent, {"emailed by ab.ipynb": unsolved(tiny_master, why="Emailed.")})
    grade("--use", "ab", "emailed by ab.ipynb", source="emailed by ab.ipynb")
    grade()
    assert column(out, "file")["ab"] == "emailed by ab.ipynb"
    hand_in(out.parent / "in", {"ab.ipynb": unsolved(tiny_master, why="Newer.")})
    grade()
    assert "Newer." in (out / "feedback" / "ab.html").read_text(encoding="utf-8")
    assert "after you chose emailed" in column(out, "notes")["ab"]
    grade("--use", "ab", "emailed by ab.ipynb")
    assert column(out, "file")["ab"] == "emailed by ab.ipynb"


def test_a_submission_that_goes_keeps_its_marks(grade, out):
    enter(out, "ab", mark="2")
    (out.parent / "in" / "ab.ipynb").unlink()
    grade()
    assert column(out, "total") == {"'007": "0", "ab": "2"}


def test_a_mark_for_nobody_is_kept_until_they_appear(grade, out, tiny_master):
    (out / "marks.csv").write_text("question,student,mark\nwhy,cd,2\n")
    for _ in range(2):
        assert "nobody matches: cd (why)" in grade()
    hand_in(out.parent / "in", {"cd.ipynb": unsolved(tiny_master)})
    assert "nobody matches" not in grade()
    assert column(out, "why")["cd"] == ""  # It was not given to this answer.
    assert "“2”" in table(out / "marks.csv")[2]["note"]


def sheet(path, mark, seconds_ago):
    path.write_text(f"question,student,mark\nwhy,ab,{mark}\n")
    os.utime(path, (time.time() - seconds_ago,) * 2)
    return path


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_downloads_the_newer_wins_in_either_order(grade, out, order):
    files = [sheet(out / "marks (1).csv", 5, 10), sheet(out / "marks-why.csv", 2, 60)]
    assert "Conflict for ab on why" in grade("--marks", *files[::order])
    grade("--marks", *files[::order])
    assert column(out, "why")["ab"] == "5"


def test_an_old_download_does_not_undo_an_edit(grade, out):
    old = sheet(out / "old.csv", 2, 60)
    enter(out, "ab", mark="5")
    assert "The newer counts: '5'" in grade("--marks", old)
    enter(out, "ab", mark="4")
    grade("--marks", old)
    assert column(out, "why")["ab"] == "4"


def test_a_stale_copy_of_the_sheet_undoes_nothing_and_an_emptied_cell_clears(grade, out):
    stale = (out / "marks.csv").read_bytes()
    enter(out, "ab", mark="5")
    grade()
    enter(out, "ab", mark="3")
    grade()
    enter(out, "'007", mark="1")
    grade()
    enter(out, "'007", mark="")
    grade()
    assert column(out, "why") == {"'007": "", "ab": "3"}
    (out / "marks.csv").write_bytes(stale)
    grade()
    assert column(out, "why") == {"'007": "", "ab": "3"}


def test_a_decimal_comma_is_a_half(grade, out):
    enter(out, "ab", mark="0,5")
    grade()
    assert column(out, "why")["ab"] == "0.5"


def test_marks_follow_a_student_whom_a_roster_renames(grade, out):
    enter(out, "ab", mark="2")
    (out / "r.csv").write_text("id,email\n55,ab@example.edu\n")
    grade("--roster", out / "r.csv")
    assert {name: row["total"] for name, row in gradebook(out).items()} == {"55": "2", "'007": "0"}
    (out / "r.csv").write_text("id,email\nab,\n007,\n")
    grade("--roster", out / "r.csv")
    assert column(out, "total") == {"ab": "2", "'007": "0"}


def test_a_file_from_a_european_spreadsheet_with_a_code_mark_by_hand(grade, out):
    text = "Student;Question;Mark;Comment\r\n7;why;4,5;très bien\r\nAB;Scale.;6/10;\r\n"
    (out / "marks.csv").write_bytes(text.encode("cp1252"))
    for _ in range(2):
        grade()
        assert [row["total"] for row in gradebook(out).values()] == ["4.5", "6"]
    assert ";4.5;très bien;" in (out / "marks.csv").read_text(encoding="utf-8")


def test_marks_from_other_files_are_added(grade, out):
    enter(out, "ab", mark="1")
    more = hand_in(out, {"more.csv": b"question,student,mark\nwhy,ab,4\nwhy,007,\n"}) / "more.csv"
    assert "The newer counts: '4'" in grade("--marks", more)
    grade()
    assert [row["why"] for row in gradebook(out).values()] == ["", "4"]
    more.write_text("question,student,mark\nwhy,abc,4\n")
    assert "no such student" in grade("--marks", more, status=2)


def test_a_bad_mark_stops_the_command_and_changes_nothing(grade, out):
    for mark in ("6", "-1", "nan", "good", "4/10", "04-May"):
        enter(out, "ab", mark=mark)
        before = {path: path.read_bytes() for path in out.rglob("*.[ch]*")}
        said = grade(status=2)
        assert "marks.csv, line" in said and "Give 0 to 5" in said
        assert before == {path: path.read_bytes() for path in out.rglob("*.[ch]*")}
    (out / "marks.csv").write_text("question,student,mark\nwhy,ab,1\nwhy,ab,2\n")
    assert "line 3: ab has two rows" in grade(status=2)
    (out / "marks.csv").write_text("question,student,mark,version\nwhy,ab,1,3\n")
    assert "the version is 3" in grade(status=2)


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


def test_a_store_of_version_1_keeps_the_marks_of_the_answers_as_they_are(tmp_path, monkeypatch):
    """make_store_1.py says what was done in it."""
    shutil.unpack_archive(Path(__file__).parent / "store-1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    before = gradebook(Path("out"))
    assert before["unconfirmed"]["why"] == "2" and before["corrected"]["scale"] == "7"
    enter(Path("out"), "unchanged", mark="4.5")  # in its marks.csv, which is of version 1 too
    for _ in range(2):
        assert main(["grade", "tiny.ipynb", "second", "--out", "out"]) == 0
        assert {
            name: (row["scale"], row["why"]) for name, row in gradebook(Path("out")).items()
        } == {
            "unchanged": ("7", "4.5"),
            "confirmed-on-page": ("7", "2"),
            "confirmed-in-sheet": ("10", "2"),
            "unconfirmed": ("10", ""),
            "corrected": ("10", "2"),
        }
        for name in before:
            page = Path(f"out/feedback/{name}.html").read_text(encoding="utf-8")
            assert ("Too short." in page) == (name != "unconfirmed")
    assert "Changed since" in column(Path("out"), "notes")["corrected"]


def test_a_folder_of_version_0_1_is_not_opened_with_part_of_its_class(
    tmp_path, monkeypatch, capsys
):
    shutil.copytree(Path(__file__).parents[2] / "released/stored/grading", tmp_path / "old")
    monkeypatch.chdir(tmp_path / "old")
    before = column(Path("grades"), "total")
    command = ["grade", "tiny.ipynb", "--out", "grades", "--course-seed", "lantern"]
    assert main([*command, "submissions/bo.ipynb"]) == 2
    assert "Grade all of them" in capsys.readouterr().err
    assert column(Path("grades"), "total") == before
    for source in ("submissions", "submissions/bo.ipynb"):
        assert main([*command, source, "--roster", "roster.csv"]) == 0
        assert column(Path("grades"), "total") == before
