"""From each learning system's download and roster to the files that it imports."""

import datetime
import json
import zipfile
from unittest import mock

import pytest
from classroom import column, enter, hand_in, table, unsolved, zipped

from oatlab.cli import main

CANVAS = """\
Student,ID,SIS User ID,SIS Login ID,Section,Tiny 10 (76),Tiny (77),Current Score
,,,,,,Manual Posting,
"    Points Possible",,,,,5.00,75.00,(read only)
"One, Student",51,007,one,A,3.00,,60
"Two, Student",52,008,two,A,4.00,,80
"Three, Student",53,009,three,A,,,
"Student, Test",59,,abc,A,,,
"""
MOODLE = """\
Identifier,Full name,Email address,Status,Grade,Maximum grade,Grade can be changed,\
Last modified (submission),Last modified (grade),Feedback comments
Participant 51,Student One,one@example.edu,Submitted,,75.00,Yes,"Monday, 2 March",-,- kept
Participant 52,Student Two,two@example.edu,Submitted,,75.00,Yes,"Monday, 2 March",-,
Participant 53,Student Three,three@example.edu,No submission,,75.00,Yes,-,-,
"""
GERMAN_ANONYMOUS = """\
ID,Status,Bewertung,Bestwertung,Bewertung kann geändert werden,Zuletzt geändert (Bewertung)
Teilnehmer/in51,Zur Bewertung abgegeben,,"75,00",Ja,-
Teilnehmer/in52,Zur Bewertung abgegeben,,"75,00",Ja,-
"""
BLACKBOARD = """\
"Last Name"\t"First Name"\t"Username"\t"Student ID"\t"Tiny [Total Pts: 75 Score] |123"
"One"\t"Student"\t"007"\t"a"\t"Needs Grading"
"Two"\t"Student"\t"s_two"\t"b"\t""
"""
BRIGHTSPACE = """\
OrgDefinedId,Username,Last Name,First Name,Tiny Points Grade <Numeric MaxPoints:75 Weight:10>,\
End-of-Line Indicator
#007,#one,One,Student,,#
#008,#two,Two,Student,,#
"""
AHEAD = mock.ANY  # a date, which has a test of its own
ATTEMPT = "Tiny_{}_attempt_2026-03-01-10-00-0{}_tiny.ipynb"
# The roster, the two students' files, the first one's imported row, and their feedback file.
SYSTEMS = {
    "canvas": (
        CANVAS,
        ["onestudent_51_901_tiny.ipynb", "twostudent_LATE_52_902_tiny.ipynb"],
        {"Student": "One, Student", "ID": "51", "SIS User ID": "007", "SIS Login ID": "one"}
        | {"Section": "A", "Tiny (77)": "9"},
        "onestudent_51_901_tiny.ipynb",
    ),
    "moodle": (
        MOODLE,
        [f"Student {n}_assignsubmission_file/tiny.ipynb" for n in ("One_51", "Two_52")],
        {"Identifier": "Participant 51", "Full name": "Student One"}
        | {"Email address": "one@example.edu", "Status": "Submitted", "Grade": "9"}
        | {"Maximum grade": "75.00", "Last modified (submission)": "Monday, 2 March"}
        | {"Last modified (grade)": AHEAD},
        "Student One_51_assignsubmission_file_/feedback.html",
    ),
    "moodle, anonymous and in German": (
        GERMAN_ANONYMOUS,
        [f"Teilnehmerin_{n}_assignsubmission_file_/tiny.ipynb" for n in (51, 52)],
        {"ID": "Teilnehmer/in51", "Status": "Zur Bewertung abgegeben", "Bewertung": "9"}
        | {"Bestwertung": "75,00", "Zuletzt geändert (Bewertung)": AHEAD},
        "Participant_51_assignsubmission_file_/feedback.html",
    ),
    "blackboard": (
        BLACKBOARD,
        [ATTEMPT.format("007", 1), ATTEMPT.format("s_two", 2)],
        {"Username": "007", "Tiny [Total Pts: 75 Score] |123": "9"},
        None,
    ),
    "brightspace": (
        BRIGHTSPACE,
        [
            f"{n} - Sep 24, 2024 926 PM/tiny.ipynb"
            for n in ("8-2 - Student One", "7-2 - Student Two")
        ],
        {"OrgDefinedId": "#007", "Username": "#one"}
        | {"Tiny Points Grade <Numeric MaxPoints:75 Weight:10>": "9", "End-of-Line Indicator": "#"},
        "8-2 - Student One - Sep 24, 2024 926 PM/feedback.html",
    ),
}


@pytest.fixture
def download(grade, tiny_master, tmp_path):
    """Grades a zip of these files, each with an answer of its own. Returns the grades' folder."""

    def run(names, roster):
        files = {name: unsolved(tiny_master, why=f"Reason {n}") for n, name in enumerate(names)}
        files["index.html"] = b"<p>Brightspace adds this."
        hand_in(tmp_path, {"in.zip": zipped(files), "r.csv": roster.encode("utf-16")})
        grade("--roster", tmp_path / "r.csv", source="in.zip")
        return tmp_path / "out"

    return run


def mark_first(out, mark="4.5"):
    enter(out, table(out / "marks.csv")[0]["student"], mark=mark, comment="Well put.")


@pytest.mark.parametrize("case", SYSTEMS)
def test_only_finished_grades_go_back_on_the_systems_scale(download, case):
    roster, names, row, feedback = SYSTEMS[case]
    system, out = case.partition(",")[0], download(names, roster)
    assert list(column(out, "status").values()).count("graded") == 2
    mark_first(out)
    assert main(["export", str(out)]) == 0
    (imported,) = table(out / f"{system}-import.csv")
    assert list(imported.items()) == list(row.items())
    if feedback:
        with zipfile.ZipFile(out / f"{system}-feedback.zip") as archive:
            assert archive.namelist() == [feedback]
            text = archive.read(feedback).decode()
        assert "Well put." in text and "Reason 0" in text
        assert system != "canvas" or json.loads(text)["nbformat"] == 4


GROUPS = {
    "canvas": (CANVAS, "groupa_52_901_tiny.ipynb"),
    "moodle": (MOODLE, "Group A_53_assignsubmission_file/tiny.ipynb"),  # 53 is the group's number
    "blackboard": (BLACKBOARD, ATTEMPT.format("Group A", 1)),
    "brightspace": (BRIGHTSPACE, "9-2 - Group A - Student Two - Sep 24, 2024 926 PM/tiny.ipynb"),
}


@pytest.mark.parametrize("system", GROUPS)
def test_a_group_is_marked_once_and_each_member_gets_it(download, system):
    roster, name = GROUPS[system]
    separator = "\t" if system == "blackboard" else ","
    heading, *rows = roster.splitlines()
    rows = [row + separator + ("Group A" if "One" in row or "Two" in row else "") for row in rows]
    out = download([name], "\n".join([f"{heading}{separator}Group", *rows]))
    assert len(table(out / "marks.csv")) == 1
    mark_first(out)
    fresh = hand_in(out, {"fresh.csv": roster.encode()}) / "fresh.csv"  # with no Group column
    for flags in ([], ["--roster", str(fresh)], []):
        assert main(["export", str(out), *flags]) == 0
        imported = table(out / f"{system}-import.csv")
        assert [list(row.values()).count("9") for row in imported] == [1, 1]
        assert "Group" not in imported[0]
    if system == "moodle":
        with zipfile.ZipFile(out / "moodle-feedback.zip") as archive:
            assert archive.namelist() == ["Group A_53_assignsubmission_file_/feedback.html"]
            assert b"Student Two" not in archive.read(archive.namelist()[0])


@pytest.mark.parametrize(
    "system, old, new, due",
    [
        ("moodle", "75.00", "75", "9"),
        ("blackboard", "75 Score", "75 Percentage", "12"),
        ("blackboard", "75 Score", "1,000 Score", "120"),
        ("blackboard", "75 Score", "1.000 Score", "120"),
        ("blackboard", "75 Score", "62,5 Score", "7.5"),
        ("canvas", "75.00", '"1,000.00"', "120"),
        ("brightspace", "MaxPoints:75", "MaxPoints:3.125", "0.38"),
    ],
)
def test_the_columns_maximum_as_systems_write_it(download, system, old, new, due):
    roster, names, _, _ = SYSTEMS[system]
    mark_first(out := download(names, roster.replace(old, new)))  # 4.5 of 37.5, which is 12%
    assert main(["export", str(out)]) == 0
    assert due in table(out / f"{system}-import.csv")[0].values()


def test_moodle_does_not_skip_a_grade_as_stale_after_feedback_was_uploaded(download):
    mark_first(out := download(SYSTEMS["moodle"][1], MOODLE))
    assert main(["export", str(out)]) == 0
    modified = table(out / "moodle-import.csv")[0]["Last modified (grade)"]
    uploaded = datetime.datetime.now() + datetime.timedelta(days=30)
    assert uploaded < datetime.datetime.fromisoformat(modified)


def test_a_moodle_scale_gets_feedback_and_no_guessed_grade(download, capsys):
    roster = MOODLE.replace("Maximum grade", "Scale").replace("75.00", '"Fail\nPass\nMerit"')
    mark_first(out := download(SYSTEMS["moodle"][1], roster))
    assert main(["export", str(out)]) == 2
    assert "on a scale" in capsys.readouterr().err and not (out / "moodle-import.csv").exists()
    with zipfile.ZipFile(out / "moodle-feedback.zip") as archive:
        assert archive.namelist() == [SYSTEMS["moodle"][3]]


@pytest.mark.parametrize(
    "roster, name",
    [
        (BRIGHTSPACE, "8-2 - N0712345 - Student One- Sep 24, 2024 926 PM - tiny.ipynb"),
        (BRIGHTSPACE, "8-2 - Student One - 20240712 - Sep 24, 2024 926 PM/tiny.ipynb"),
        (BRIGHTSPACE, "8-2 - 007 - Nickname One - 24 September, 2024 2126/tiny.ipynb"),
        (CANVAS, "one_student_51_901_tiny.ipynb"),
        (CANVAS, "van_der_one_LATE_51_901_my_tiny_2.ipynb"),
    ],
    ids=range(5),
)
def test_names_with_an_id_or_underscores_find_their_student(download, roster, name):
    statuses = list(column(download([name], roster), "status").values())
    assert statuses[0] == "graded" and set(statuses[1:]) == {"missing"}


def test_canvas_gets_no_byte_order_mark(download):
    mark_first(out := download(SYSTEMS["canvas"][1], CANVAS.replace("One,", "Øne,")))
    assert main(["export", str(out)]) == 0
    text = (out / "canvas-import.csv").read_text(encoding="utf-8")
    assert text.startswith("Student,") and "Øne" in text


ANONYMOUS = {
    "canvas": ["anon_Ab3dE_901_tiny.ipynb", "LATE_anon_12345_902_tiny.ipynb"],
    "moodle": [f"Participant_{n}_assignsubmission_file/tiny.ipynb" for n in (51, 52)],
    "blackboard": [ATTEMPT.format("Anonymous Student", n) for n in (1, 2)],
    "brightspace": [f"{n}-2 - Anonymous User {n} - Sep 24, 2024 926 PM/tiny.ipynb" for n in (8, 7)],
}


@pytest.mark.parametrize("system", ANONYMOUS)
def test_anonymous_marks_find_their_students_once_the_names_are_shown(download, system):
    roster, names, row, _ = SYSTEMS[system]
    out = download(ANONYMOUS[system], roster)
    assert len(table(out / "marks.csv")) == 2
    (first,) = [key for key, file in column(out, "file").items() if file == ANONYMOUS[system][0]]
    enter(out, first, mark="4.5")
    download(names, roster)
    assert len(table(out / "marks.csv")) == 2
    assert main(["export", str(out)]) == 0
    assert table(out / f"{system}-import.csv") == [row]


def test_brightspaces_later_folder_counts_though_it_sorts_first(download):
    times = "Oct 1, 2024 1005 AM", "Oct 1, 2024 926 AM", "Sep 24, 2024 926 PM"
    out = download([f"8-2 - Student One - {time}/tiny.ipynb" for time in times], BRIGHTSPACE)
    assert times[0] in column(out, "file")["'007"]


def test_mistakes_in_the_command(download, capsys, tmp_path):
    assert main(["export", str(tmp_path)]) == main(["mark", str(tmp_path)]) == 2
    out = download(["one.ipynb"], "id\none\n")
    assert main(["export", str(out)]) == 2
    assert "learning system exports" in capsys.readouterr().err
    download(["one.ipynb"], CANVAS)
    assert main(["export", str(out), "--column", "Tiny 1"]) == 2
    assert "'Tiny 10', 'Tiny'" in capsys.readouterr().err
