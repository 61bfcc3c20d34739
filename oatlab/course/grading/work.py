"""Each student's work: who they are, and which of their files is marked."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oatlab.course.grading.owners import OwnedFile, Owner, find_owners
from oatlab.course.grading.roster import Roster, Student, id_key
from oatlab.course.grading.uploads import uploads
from oatlab.course.marking import Answer, Mark, Scheme, Submission
from oatlab.messages import UserError

GRADED, UNREADABLE, MISSING = "graded", "unreadable", "missing"
_CELL = re.compile(r'\{\s*"(?:attachments|cell_type|execution_count|id|metadata|source)"\s*:')
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON admits half a character, and UTF-8 does not
_KIT = re.compile(r"^KIT = ['\"][\w+/=]{1000,}['\"]$", re.MULTILINE)  # most of a handout's size
_MOST_TRIES = 5000


@dataclass
class Work:
    student: Student
    status: str = MISSING
    file: str = ""
    submission: Submission = field(default_factory=lambda: Submission({}))
    enrolled: bool = True  # or there is no roster
    notices: list[str] = field(default_factory=list)  # for the student, and the instructor
    notes: list[str] = field(default_factory=list)  # for the instructor alone
    remarks: dict[str, list[str]] = field(default_factory=dict)  # likewise: parts, by remark
    code: dict[str, Mark] = field(default_factory=dict)  # these three by part
    answers: dict[str, Answer] = field(default_factory=dict)
    entered: dict[str, tuple[float | None, str]] = field(default_factory=dict)  # mark, comment

    def points(self, part_id: str) -> float | None:
        """What a part has earned, or None while it waits for the instructor."""
        if (mark := self.entered.get(part_id, (None, ""))[0]) is not None:
            return mark
        if part_id in self.code:
            return self.code[part_id].points
        return None if part_id in self.answers else 0.0

    def total(self, scheme: Scheme, kind: str = "") -> float:
        return sum(self.points(part.id) or 0 for part in scheme.parts if kind in ("", part.kind))

    @property
    def all_notes(self) -> str:
        remarks = [f"{remark}: {', '.join(parts)}." for remark, parts in self.remarks.items()]
        return " ".join(self.notices + self.notes + remarks)

    @property
    def unmarked(self) -> int:
        return sum(self.points(part_id) is None for part_id in self.answers)


def gather(source: Path, out: Path, roster: Roster, scheme: Scheme) -> list[Work]:
    """The roster's students in its order, then everyone else who handed something in."""
    found = find_owners(list(uploads(source, skip=out)), roster.knows)
    if not any(file.upload.is_notebook for file in found):
        raise UserError(
            f"{source} holds no notebook (.ipynb). Name the submissions' folder or zip."
        )
    students = _identify(list(dict.fromkeys(file.owner for file in found)), roster)
    files: dict[Student, list[OwnedFile]] = {student: [] for student in roster.students}
    for file in found:
        files.setdefault(students[file.owner], []).append(file)
    works = [make_work(student, own, scheme) for student, own in files.items()]
    for work in works[len(roster.students) :] if roster.students else []:
        work.enrolled = False
        work.notes.append("Not on the roster.")
    _check_handouts(works, scheme)
    return works


def make_work(student: Student, own: list[OwnedFile], scheme: Scheme) -> Work:
    if not own:
        return Work(student)
    notebooks = [file for file in own if file.upload.is_notebook and not file.upload.fault]
    if not notebooks:
        upload = max((file.upload for file in own), key=lambda upload: bool(upload.fault))
        fault = f"could not be read ({upload.fault})" if upload.fault else "is not a notebook"
        return Work(student, UNREADABLE, upload.label, notices=[f"{upload.path[-1]} {fault}."])
    options = []
    for file in notebooks:
        cells, fault = read_cells(file.upload.data)
        work = Work(student, GRADED if cells else UNREADABLE, file.upload.label)
        work.submission = Submission({"cells": cells})
        if fault:
            work.notices.append(f"{file.upload.path[-1]} {fault}.")
        if file.late:
            work.notes.append("Late.")
        for part in scheme.parts:
            if part.kind == "written":
                answer = scheme.answer(part.id, work.submission)
                if answer.text or answer.figures:
                    work.answers[part.id] = answer
        rank = _rank(work, file, scheme) if len(notebooks) > 1 else ()
        options.append((rank, work))
    chosen = max(options, key=lambda option: option[0])[1]
    if others := [work.file for _, work in options if work is not chosen]:
        chosen.notes.append(f"Also handed in, and not marked: {', '.join(others)}.")
    return chosen


def _rank(work: Work, file: OwnedFile, scheme: Scheme) -> tuple[float, ...]:
    """The latest notebook that has work on this assignment in it comes first."""
    written = {
        name for each in work.submission.statements() if not each.is_stub for name in each.binds
    }
    parts_done = sum(part.id in written for part in scheme.parts)
    parts_done += sum(bool(answer.text) for answer in work.answers.values())
    is_ours = (work.submission.handout or [scheme.name])[0] == scheme.name
    has_work = is_ours and parts_done > 0
    return has_work, work.status == GRADED, file.attempt, parts_done, file.upload.modified


def _identify(owners: list[Owner], roster: Roster) -> dict[Owner, Student]:
    students = {owner: match for owner in owners if (match := roster.match(owner))}
    # Two accounts of an LMS are two people, even if the roster has only one of that name.
    accounts: dict[Student, list[Owner]] = defaultdict(list)
    for owner, student in students.items():
        if owner.name:
            accounts[student].append(owner)
    for namesakes in accounts.values():
        for owner in namesakes if len({each.id for each in namesakes}) > 1 else []:
            if not roster.knows(owner.id) and not roster.knows(owner.email):
                del students[owner]
    taken = {id_key(student.id) for student in roster.students}
    strangers: dict[tuple[str, str], Student] = {}
    for owner in owners:
        if owner not in students and (owner.id, owner.name) not in strangers:
            id_ = owner.id
            while id_key(id_) in taken:
                id_ += f" ({owner.name or 'another'})"
            taken.add(id_key(id_))
            strangers[owner.id, owner.name] = Student(id_, owner.name, owner.email)
    return {owner: students.get(owner) or strangers[owner.id, owner.name] for owner in owners}


def _check_handouts(works: list[Work], scheme: Scheme) -> None:
    """If most of the class has another handout, the mistake is in the command."""
    handouts = Counter(filter(None, (work.submission.handout for work in works)))
    ours, count = (scheme.name, scheme.stamp), handouts.total()
    if 2 * handouts[ours] < count:
        (name, _), most = next(each for each in handouts.most_common() if each[0] != ours)
        share = f"{most} of {count} submissions"
        if name != scheme.name:
            raise UserError(
                f"{share} are of {name!r}, not {scheme.name!r}. Grade with that master."
            )
        raise UserError(
            f"{share} come from a handout of another course seed, so right answers would be marked "
            "wrong. Give the same --course-seed as you gave `oatlab handout`, and the master as it "
            "was then."
        )
    for work in works:
        if notice := handout_notice(work.submission, scheme):
            work.notices.append(notice)


def handout_notice(submission: Submission, scheme: Scheme) -> str:
    name, stamp = submission.handout or (scheme.name, scheme.stamp)
    if name != scheme.name:
        return f"This notebook began as {name}, not {scheme.name}."
    if stamp != scheme.stamp:
        return "This notebook began as another course's handout. It was marked against this one's."
    return ""


def read_cells(data: bytes) -> tuple[list[Any], str]:
    """The notebook's cells, and what is wrong with the file, if anything."""
    text = data.decode(json.detect_encoding(data), "replace")
    try:
        cells = json.loads(text, strict=False, object_hook=_mended)["cells"]
        if isinstance(cells, list) and cells:
            return cells, ""
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    if cells := _whole_cells(text):
        return cells, f"is damaged or cut short, so only its {len(cells)} whole cells were marked"
    if not text.strip():
        return [], "is empty"
    kind = "a PDF" if text.startswith("%PDF") else "a web page" if text.lstrip()[0] == "<" else ""
    return [], f"is {kind}, not a notebook" if kind else "is not a notebook with cells in it"


def _whole_cells(text: str) -> list[Any]:
    decoder, cells, position = json.JSONDecoder(strict=False, object_hook=_mended), [], 0
    for _ in range(_MOST_TRIES):
        if not (start := _CELL.search(text, position)):
            break
        position = start.end()
        try:
            cell, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            continue
        if "cell_type" in cell:
            cells.append(cell)
            position = end
    return cells


def _mended(fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(source := fields.get("source"), str | list):
        lines = [source] if isinstance(source, str) else source
        text = "".join(line for line in lines if isinstance(line, str))
        fields["source"] = _SURROGATE.sub("\ufffd", _KIT.sub("", text))
    return fields
