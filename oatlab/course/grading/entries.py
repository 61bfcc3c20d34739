"""One entry for each student: who they are, and which of their files is marked."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from oatlab.course.grading.owners import Claim, Owner, claims
from oatlab.course.grading.reading import read_cells
from oatlab.course.grading.roster import Roster, Student, id_key
from oatlab.course.grading.uploads import uploads
from oatlab.course.marking import Answer, Mark, Scheme, Submission
from oatlab.messages import UserError

GRADED, UNREADABLE, MISSING = "graded", "unreadable", "missing"


@dataclass
class Entry:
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


def gather(source: Path, out: Path, roster: Roster, scheme: Scheme) -> list[Entry]:
    """The roster's students in its order, then everyone else who handed something in."""
    found = claims(list(uploads(source, skip=out)), roster.knows)
    if not any(claim.upload.is_notebook for claim in found):
        raise UserError(
            f"{source} holds no notebook (.ipynb). Name the submissions' folder or zip."
        )
    students = _identify(list(dict.fromkeys(claim.owner for claim in found)), roster)
    files: dict[Student, list[Claim]] = {student: [] for student in roster.students}
    for claim in found:
        files.setdefault(students[claim.owner], []).append(claim)
    entries = [make_entry(student, own, scheme) for student, own in files.items()]
    for entry in entries[len(roster.students) :] if roster.students else []:
        entry.enrolled = False
        entry.notes.append("Not on the roster.")
    _check_handouts(entries, scheme)
    return entries


def make_entry(student: Student, own: list[Claim], scheme: Scheme) -> Entry:
    if not own:
        return Entry(student)
    notebooks = [claim for claim in own if claim.upload.is_notebook and not claim.upload.fault]
    if not notebooks:
        upload = max((claim.upload for claim in own), key=lambda upload: bool(upload.fault))
        fault = f"could not be read ({upload.fault})" if upload.fault else "is not a notebook"
        return Entry(student, UNREADABLE, upload.label, notices=[f"{upload.path[-1]} {fault}."])
    options = []
    for claim in notebooks:
        cells, fault = read_cells(claim.upload.data)
        entry = Entry(student, GRADED if cells else UNREADABLE, claim.upload.label)
        entry.submission = Submission({"cells": cells})
        entry.notices += [f"{claim.upload.path[-1]} {fault}."] * bool(fault)
        entry.notes += ["Late."] * claim.late
        for part in scheme.parts:
            if part.kind == "written":
                answer = scheme.answer(part.id, entry.submission)
                if answer.text or answer.figures:
                    entry.answers[part.id] = answer
        rank = _rank(entry, claim, scheme) if len(notebooks) > 1 else ()
        options.append((rank, entry))
    chosen = max(options, key=lambda option: option[0])[1]
    if others := [entry.file for _, entry in options if entry is not chosen]:
        chosen.notes.append(f"Also handed in, and not marked: {', '.join(others)}.")
    return chosen


def _rank(entry: Entry, claim: Claim, scheme: Scheme) -> tuple[float, ...]:
    """The latest notebook that has work on this assignment in it comes first."""
    written = {
        name for each in entry.submission.statements() if not each.is_stub for name in each.binds
    }
    work = sum(part.id in written for part in scheme.parts)
    work += sum(bool(answer.text) for answer in entry.answers.values())
    is_ours = (entry.submission.handout or [scheme.name])[0] == scheme.name
    return is_ours and work > 0, entry.status == GRADED, claim.attempt, work, claim.upload.modified


def _identify(owners: list[Owner], roster: Roster) -> dict[Owner, Student]:
    students = {owner: match for owner in owners if (match := roster.match(owner))}
    # Two accounts of an LMS are two people, even if the roster has only one of that name.
    accounts: dict[Student, list[Owner]] = defaultdict(list)
    for owner, student in students.items():
        accounts[student] += [owner] * bool(owner.name)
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


def _check_handouts(entries: list[Entry], scheme: Scheme) -> None:
    """If most of the class has another handout, the mistake is in the command."""
    handouts = Counter(filter(None, (entry.submission.handout for entry in entries)))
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
    for entry in entries:
        if notice := handout_notice(entry.submission, scheme):
            entry.notices.append(notice)


def handout_notice(submission: Submission, scheme: Scheme) -> str:
    name, stamp = submission.handout or (scheme.name, scheme.stamp)
    if name != scheme.name:
        return f"This notebook began as {name}, not {scheme.name}."
    if stamp != scheme.stamp:
        return "This notebook began as another course's handout. It was marked against this one's."
    return ""
