"""Back to the learning system: its grade import file, and its archive of feedback."""

import re
import zipfile
from pathlib import Path

from oatlab.cells import plain
from oatlab.course.grading import pages, reports, sheets
from oatlab.course.grading.roster import Roster, moodle_maximum
from oatlab.course.grading.work import GRADED, Work
from oatlab.course.marking import Scheme
from oatlab.files import atomic_write
from oatlab.messages import UserError, announce

# The heading of an assignment's column: its title, and perhaps its points.
_COLUMNS = {
    "canvas": r"(?P<title>.+) \(\d+\)(?P<points>)",
    "blackboard": r"(?P<title>.+) \[\D*(?P<points>[\d.,]*).*\] *\|\d+",
    "brightspace": r"(?P<title>.+) Points Grade(?: <\w+ MaxPoints:)?(?P<points>[\d.,]*).*",
}


def export(out: Path, roster_path: Path | None, column: str | None) -> None:
    store, scheme = reports.open_grades(out)
    roster = Roster.read(roster_path) if roster_path else Roster.stored(store.get("roster"))
    if not roster.system:
        raise UserError(
            "Give as --roster the CSV file that your learning system exports: the gradebook of "
            "Canvas, Blackboard or Brightspace, or Moodle's grading worksheet."
        )
    place, points = _grade_column(roster, column or scheme.name)
    maximum = points or scheme.points
    with reports.locked(out):
        store.set(roster=roster.sheet)
        works = reports.publish(store, scheme)
    # A row is better left out than given a 0 or a blank, which would replace the system's grade.
    done = [work for work in works if work.status == GRADED or work.total(scheme)]
    done = [work for work in done if not work.unmarked]
    ready = [work for work in done if work.enrolled]
    headings, kept = roster.sheet.headings, _kept_columns(roster, place)
    rows: list[list[str | float]] = [[headings[n] for n in kept]]
    for work in ready:
        exported = roster.sheet.rows[work.student.line]
        cells: list[str | float] = ["" if cell == "-" else cell for cell in exported]
        cells[place] = round(work.total(scheme) * maximum / scheme.points, 2)
        rows.append([cells[n] for n in kept])
    path = out / f"{roster.system}-import.csv"
    sheets.write(path, rows, quote_all=roster.system == "blackboard")
    announce(f"Wrote {path}: {len(ready)} grades for {headings[place]!r}, out of {maximum:g}.")
    left_out = [work for work in works if work not in ready]
    reports.announce_students("Left out, as missing, unfinished or not on the roster", left_out)
    if roster.system != "blackboard":  # which takes no archive
        _write_feedback(out, done, roster.system, scheme, pages.feedback_names(works))


def _grade_column(roster: Roster, wanted: str) -> tuple[int, float]:
    """Its place, and its points or 0."""
    headings, rows, _ = roster.sheet
    if roster.system == "moodle":
        place = moodle_maximum(roster.sheet)
        return place - 1, float(next(iter(rows.values()))[place].replace(",", "."))
    columns = {
        n: m for n, h in enumerate(headings) if (m := re.fullmatch(_COLUMNS[roster.system], h))
    }
    exact = [n for n, m in columns.items() if plain(wanted) in (plain(m["title"]), plain(m[0]))]
    begun = [n for n, m in columns.items() if re.match(rf"{plain(wanted)}\D", plain(m["title"]))]
    if len(exact or begun) != 1:
        titles = ", ".join(repr(match["title"]) for match in columns.values()) or "none"
        raise UserError(
            f"No one column of the roster is named {wanted!r}. Name it with --column, or make it "
            f"in the learning system and export again. The roster has: {titles}."
        )
    (place,) = exact or begun
    possible = [row[place] for row in rows.values() if plain(row[0]) == "pointspossible"]
    points = re.match(r"[\d.]*", "".join(possible or columns[place]["points"]).replace(",", "."))
    return place, float(points[0] or 0) if points else 0


def _kept_columns(roster: Roster, place: int) -> list[int]:
    """What names the student, and this assignment. Other columns would be imported too."""
    headings = roster.sheet.headings
    keys = list(map(plain, headings))
    if roster.system == "canvas":
        return [n for n in range(keys.index("section") + 1) if keys[n] != "group"] + [place]
    if roster.system == "moodle":  # It wants "Last modified (grade)" back.
        return [n for n, heading in enumerate(headings) if n <= place + 1 or "(" in heading]
    ids = [n for n, key in enumerate(keys) if key in ("orgdefinedid", "username", "benutzername")]
    if not ids:
        raise UserError('The roster needs its column "Username" or "OrgDefinedId".')
    return [*ids, place, *(n for n, key in enumerate(keys) if key == "endoflineindicator")]


def _write_feedback(
    out: Path, works: list[Work], system: str, scheme: Scheme, feedback: dict[str, str]
) -> None:
    files, without = {}, []
    for work in works:
        student, page = work.student, (out / feedback[work.student.id]).read_bytes()
        names = [o.lms_name for f in work.files for o in f.owners if o.system == system]
        if system == "moodle" and student.number:  # for each member of a group, too
            name = re.sub(r"[\W_]+", " ", student.name or "Participant")
            files[f"{name}_{student.number}_assignsubmission_file_/feedback.html"] = page
        elif system == "brightspace" and names:
            files[f"{names[0]}/feedback.html"] = page
        elif system == "canvas" and names and names[0].endswith(".ipynb"):
            # Canvas hands a file back under the submission's name, so it must be a notebook.
            files[names[0]] = pages.feedback_notebook(work, scheme).encode()
        else:
            without.append(work)
    path = out / f"{system}-feedback.zip"
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    announce(f"Wrote {path}, with {len(files)} files.")
    reports.announce_students("Not in it, so send their page from feedback/", without)
