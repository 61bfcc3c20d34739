"""The class list, and which of its students a submission belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from oatlab.cells import plain
from oatlab.course.grading import sheets
from oatlab.course.grading.owners import Owner
from oatlab.course.grading.sheets import clean
from oatlab.messages import UserError

# Headings as Canvas, Moodle, Blackboard and Gradescope export them. The first id is the one shown.
_IDS = (
    *("id", "studentid", "sid", "username", "idnumber", "studentnumber", "userid", "login"),
    *("sisuserid", "sisloginid", "identifier"),
)
_EMAILS = ("email", "emailaddress")
_NAMES = ("name", "fullname", "studentname", "student")
_GIVEN = ("firstname", "givenname")
_FAMILY = ("lastname", "surname", "familyname")
_KNOWN = {*_IDS, *_EMAILS, *_NAMES, *_GIVEN, *_FAMILY}


class Student(NamedTuple):
    id: str
    name: str = ""
    email: str = ""
    other_ids: tuple[str, ...] = ()


class Roster:
    def __init__(self, students: Iterable[Student] = ()) -> None:
        self.students = list(students)
        self._by_id: dict[str, set[Student]] = defaultdict(set)
        self._by_name: dict[str, set[Student]] = defaultdict(set)
        for student in self.students:
            login = student.email.partition("@")[0]
            for id_ in filter(None, (student.id, student.email, login, *student.other_ids)):
                self._by_id[id_key(id_)].add(student)
            # LMSs write the family name first or last, and Canvas drops the spaces.
            words = [word for word in map(plain, re.split(r"[\s,]+", student.name)) if word]
            for turn in range(len(words)):
                self._by_name["".join(words[turn:] + words[:turn])].add(student)

    def knows(self, text: str) -> bool:
        return id_key(text) in self._by_id or plain(text) in self._by_name

    def match(self, owner: Owner) -> Student | None:
        """The one student that the owner can be. Between two of one name, it does not guess."""
        gaps = (r"[\s_()]+", r"[\s_()-]+")  # an id may have a hyphen of its own
        words = [word for hint in owner.hints for gap in gaps for word in re.split(gap, hint)]
        by_id = self._by_id.get(id_key(owner.id), set())
        by_name = self._by_name.get(plain(owner.name), set())
        # An LMS's own number may happen to be another student's id.
        if by_name and by_id.isdisjoint(by_name) and not owner.email:
            return next(iter(by_name)) if len(by_name) == 1 else None
        for index, texts in (
            (self._by_id, [id_key(owner.id)]),
            (self._by_id, [id_key(owner.email)]),
            (self._by_name, [plain(owner.name or owner.id)]),
            (self._by_id, map(id_key, owner.hints)),
            (self._by_name, [plain(re.sub(r"\(\d+\)$", "", hint)) for hint in owner.hints]),
            # The 1 of "assignment 1 (2)" is nobody's id.
            (self._by_id, [id_key(word) for word in words if len(word) > 2]),
        ):
            found = set().union(*(index.get(text, ()) for text in texts))
            if len(found) == 1:
                return found.pop()
        return None


def id_key(id_: str) -> str:
    """An id without what a spreadsheet or a typist changes: case, leading zeros, grouping."""
    id_ = re.sub(r"^participant[ _]", "", clean(id_).casefold())  # Moodle's grading worksheet
    if re.fullmatch(r"\d{1,3}([ ,.]\d{3})+", id_):
        id_ = plain(id_)
    return match[1] if (match := re.fullmatch(r"0*(\d+)(\.0)?", id_)) else id_


def read_roster(path: Path) -> Roster:
    expected = 'a column headed "id", "email" or "name"'
    sheet = sheets.read(path, _KNOWN.__contains__, expected)
    students: dict[str, Student] = {}
    for line, cells in sheet.rows.items():
        row = dict(zip(map(plain, sheet.headings), cells, strict=False))
        ids, emails, names, given, family = (
            [row[heading] for heading in group if row.get(heading)]
            for group in (_IDS, _EMAILS, _NAMES, _GIVEN, _FAMILY)
        )
        name = " ".join(names[:1] if names and not (given and family) else given[:1] + family[:1])
        # Canvas adds those two to its export.
        if not any(map(plain, [*ids, *emails, name])) or plain(name) in (
            "pointspossible",
            "studenttest",
        ):
            continue
        student = Student((ids + emails + [name])[0], name, (emails or [""])[0], tuple(ids[1:]))
        if re.fullmatch(r"\d[.,]\d+E\+\d+", student.id, re.IGNORECASE):
            raise UserError(
                f"{path}, line {line}: a spreadsheet has rounded the id to {student.id}. "
                "Export the roster again, and use it without saving it from the spreadsheet."
            )
        earlier = students.setdefault(id_key(student.id), student)
        if plain(earlier.name) != plain(student.name):
            raise UserError(
                f"{path}, line {line}: {student.id} is the id of both {earlier.name} and "
                f"{student.name}. Give each student their own."
            )
    if not students:
        raise UserError(f"{path} lists no students under its headings.")
    return Roster(students.values())
