"""Files become students, as each LMS names them and as a roster lists them."""

import pytest
from classroom import as_bytes, gradebook, hand_in, unsolved, zipped

from oatlab import UserError
from oatlab.course.grading.roster import Roster, read_roster
from oatlab.course.grading.work import gather

ROSTER = """\
id,name,email
101,Student One,one@example.edu
102,Étudiante Two,two@example.edu
007,Student Three,three@example.edu
"""
GRADESCOPE = """\
submission_1:
  :submitters:
  - :name: Student One
    :sid: '101'
submission_2:
  :submitters:
  - :name: Étudiante Two
    :sid:
    :email: two@example.edu
"""
BLACKBOARD = "Work_1_{}_attempt_2026-03-01-10-00-00_my_work.ipynb"
LAYOUTS = {
    "flat": ("101.ipynb", "102.ipynb"),
    "folders": ("all/101/tiny.ipynb", "all/102/final/tiny.ipynb"),
    "typed": ("tiny_101 (1).ipynb", "Two, Etudiante (2).ipynb.txt"),
    "canvas": ("onestudent_5501_9001_tiny.ipynb", "twoétudiante_LATE_5502_9002_tiny-1.ipynb"),
    # Moodle's number for the first is the roster's id of the second.
    "moodle": (
        "Student One_102_assignsubmission_file_/tiny.ipynb",
        "Étudiante Two_31_assignsubmission_file/tiny.ipynb",
    ),
    "blackboard": (BLACKBOARD.format("one"), BLACKBOARD.format("two")),
    "gradescope": ("export/submission_1/tiny.ipynb", "export/submission_2/tiny.ipynb"),
}


@pytest.fixture
def answers(tiny_scheme, tmp_path):
    """Each student's answer to "why", or their status, from a zip of these files."""

    def run(files, roster=None):
        (tmp_path / "all.zip").write_bytes(zipped(files))
        students = Roster()
        if roster:
            students = read_roster(hand_in(tmp_path, {"r.csv": roster.encode()}) / "r.csv")
        entries = gather(tmp_path / "all.zip", tmp_path / "out", students, tiny_scheme)
        return {e.student.id: e.answers["why"].text if e.answers else e.status for e in entries}

    return run


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_matches_the_roster(answers, tiny_master, layout):
    files = dict(zip(LAYOUTS[layout], (unsolved(tiny_master, why=n) for n in "12"), strict=True))
    files |= {"__MACOSX/._101.ipynb": b"", ".ipynb_checkpoints/101-checkpoint.ipynb": b""}
    if layout == "gradescope":
        files["export/submission_metadata.yml"] = GRADESCOPE.encode()
    assert answers(files, ROSTER) == {"101": "1", "102": "2", "007": "missing"}
    assert sorted(answers(files).values()) == ["1", "2"]


@pytest.mark.parametrize(
    "roster",
    [
        'Student,ID,SIS User ID\n"    Points Possible",,\n"One, Student",101,\n"Student, Test",9,',
        "\ufeffFirst name;Surname;ID number\r\nStudent;One;101\r\n;;\r\n",
        "Spring class\n\nLast Name\tFirst Name\tUsername\nOne\tStudent\t101\n",
    ],
)
def test_rosters_as_they_are_exported(answers, tiny_master, roster):
    assert answers({"Student One.ipynb": unsolved(tiny_master)}, roster) == {"101": "My reason."}


@pytest.mark.parametrize(
    "roster, told",
    [
        ("101,Student One\n", "no row of headings"),
        ("id,name\n", "lists no students"),
        ("id,name\n1,Student One\n1,Student Two\n", "line 3: 1 is the id of both"),
        ("id,name\n1.23E+11,Student One\n", "rounded the id"),
        ('id,name\n1,"Student One\n2,Student Two\n', "line 2: a quotation mark"),
        ("PK\x03\x04", "Save it as CSV"),
    ],
)
def test_a_bad_roster_is_named(answers, roster, told):
    with pytest.raises(UserError, match=told):
        answers({}, roster)


def test_namesakes_are_never_merged_or_guessed(answers, tiny_master):
    one, two = (unsolved(tiny_master, why=n) for n in "12")
    canvas = {"onestudent_51_901_a.ipynb": one, "onestudent_52_902_a.ipynb": two}
    assert answers(canvas, "name\nStudent One") == {"Student One": "missing", "51": "1", "52": "2"}
    twice = "id,name\n1,Student One\n2,Student One"
    assert answers({"Student One.ipynb": one}, twice)["Student One"] == "1"
    assert len(answers({"am/one.ipynb": one, "am/two.ipynb": one, "pm/one.ipynb": two})) == 3
    assert len(answers({"one_2026_0301_a.ipynb": one, "two_2026_0301_a.ipynb": two})) == 2


def test_a_class_is_not_taken_for_one_students_folder(answers, tiny_master):
    one = unsolved(tiny_master)
    assert len(answers({f"class/submission_{n}.ipynb": one for n in range(2)})) == 2
    assert len(answers({f"{s}/hw_{n}.ipynb": one for n in range(5) for s in ("am", "pm")})) == 10
    folders = {f"{s}/{name}.ipynb": one for s in "ab" for name in ("draft", "final")}
    assert list(answers(folders)) == ["a", "b"]


def test_the_latest_attempt_with_work_in_it_is_marked(answers, tiny_master):
    files = {
        "one_51_901_a.ipynb": unsolved(tiny_master, why="first"),
        "one_51_902_a.ipynb": unsolved(tiny_master, why="second"),
        "one_51_903_blank.ipynb": unsolved(tiny_master, why=None),
        "one_51_904_broken.ipynb": b"{",
    }
    assert answers(files) == {"51": "second"}


def test_zips_inside_the_zip_and_files_that_are_not_notebooks(answers, tiny_master, tmp_path):
    files = {
        "one_51_901_a.zip": zipped({"../../work/tiny.ipynb": unsolved(tiny_master)}),
        "two_52_902_a.zip": b"cut short",
        "three_53_903_a.pdf": b"%PDF",
    }
    assert answers(files) == {"51": "My reason.", "52": "unreadable", "53": "unreadable"}
    assert [path.name for path in tmp_path.iterdir()] == ["all.zip"]


def test_missing_and_unknown_students_are_listed(grade, tiny_master, tmp_path):
    files = {"101.ipynb": unsolved(tiny_master), "guest.ipynb": unsolved(tiny_master)}
    hand_in(tmp_path / "in", files | {"roster.csv": ROSTER.encode()})
    said = grade("--roster", tmp_path / "in" / "roster.csv")
    assert "Missing (2): 102, 007" in said and "Not on the roster (1): guest" in said
    rows = gradebook(tmp_path / "out")
    assert list(rows) == ["101", "102", "'007", "guest"]
    assert (rows["102"]["name"], rows["102"]["status"]) == ("Étudiante Two", "missing")


def test_another_course_seed_stops_the_command(grade, tiny_master, tmp_path):
    hand_in(tmp_path / "in", {"a.ipynb": unsolved(tiny_master)})
    assert "same --course-seed" in grade(seed="lanturn", status=2)
    assert not (tmp_path / "out").exists()


def test_one_student_with_an_old_handout_does_not(grade, tiny_master, tmp_path):
    old = unsolved(tiny_master, seed="last year")
    hand_in(tmp_path / "in", {"a.ipynb": unsolved(tiny_master), "b.ipynb": old})
    grade()
    notes = [row["notes"] for row in gradebook(tmp_path / "out").values()]
    assert notes[0] == "" and "another course's handout" in notes[1]


def test_other_mistakes_in_the_command(grade, tiny_master, tmp_path):
    assert "does not exist" in grade(status=2)
    hand_in(tmp_path / "in", {"notes.txt": b""})
    assert "holds no notebook" in grade(status=2)
    assert "not a number above 0" in grade("--time-limit", "nan", status=2)
    other = as_bytes(unsolved(tiny_master)).replace(b"'tiny'", b"'other'")
    hand_in(tmp_path / "in", {"a.ipynb": other})
    assert "are of 'other', not 'tiny'" in grade(status=2)
    hand_in(tmp_path / "out", {"index.html": b"the course's site"})
    assert "holds something else" in grade(status=2)
    hand_in(tmp_path / "out", {"grading.json": {"version": 1, "assignment": "b", "code": {}}})
    assert "holds the grades of b" in grade(status=2)
    hand_in(tmp_path / "out", {"grading.json": {"version": 2}})
    assert "version 2" in grade(status=2)
