"""Grading a class: gather the submissions, mark their code, merge the marks, write it all out."""

import os
from collections.abc import Sequence
from pathlib import Path

import psutil

from oatlab.course.grading import marks, pooling
from oatlab.course.grading.code_marks import check_limits, mark_code
from oatlab.course.grading.entries import GRADED, MISSING, UNREADABLE, Entry, gather
from oatlab.course.grading.gradebook import write_gradebook
from oatlab.course.grading.isolation import Limits
from oatlab.course.grading.pages import feedback_names, write_pages
from oatlab.course.grading.roster import Roster, Student, read_roster
from oatlab.course.grading.state import FILE as STATE_FILE
from oatlab.course.grading.state import load_state
from oatlab.course.marking import Scheme, Submission, marking_scheme
from oatlab.course.masters import DEFAULT_COURSE_SEED, Master, solution_copy
from oatlab.messages import UserError, announce, warn


def grade(
    master: Master,
    submissions: Path,
    out: Path,
    *,
    course_seed: int | str = DEFAULT_COURSE_SEED,
    roster: Path | None = None,
    marks_files: Sequence[Path] = (),
    limits: Limits = Limits(),  # noqa: B008 (a tuple)
    jobs: int | None = None,
    rerun: bool = False,
) -> list[Entry]:
    is_ours = (out / marks.FILE).exists() or (out / STATE_FILE).exists()
    is_foreign = (out / "index.html").exists() and not is_ours
    if out.is_file() or out.resolve() == submissions.resolve() or is_foreign:
        raise UserError(f"{out} holds something else. Give the grades an --out of their own.")
    state = load_state(out, master.name)
    students = read_roster(roster) if roster else Roster()
    scheme = marking_scheme(master, course_seed)
    entries = gather(submissions, out, students, scheme)
    _read_marks(out, scheme, marks_files, entries)  # A typing error should not wait for the code.

    if rerun:
        state.code.clear()
    solution = Submission(solution_copy(master, course_seed))
    check_limits(Entry(Student(""), GRADED, submission=solution), scheme, limits, state.code)
    out.mkdir(parents=True, exist_ok=True)
    try:
        ran = mark_code(entries, scheme, limits, jobs or _default_jobs(limits), state.code)
        _note_worked_answers(entries, scheme)
        # Read again, since the instructor may have gone on marking meanwhile.
        entered, reports = _read_marks(out, scheme, marks_files, entries)
        entered.merge(entries)
        entered.save()
        if pool := pooling.pool_results(entries):
            pool.save(out)
        write_gradebook(out, entries, scheme, feedback_names(entries), state)
        pages = write_pages(out, entries, scheme, pool, _pictures(master))
        pages += [pooling.FILE] * bool(pool)
        for stale in set(state.pages) - set(pages):
            if (out / stale).resolve().is_relative_to(out.resolve()):
                (out / stale).unlink(missing_ok=True)
        state.pages = pages
    finally:
        state.save(out)

    announce("\n".join([*reports, *_summary(entries, scheme, ran, pool, out)]))
    if changed := entered.noted(marks.CHANGED):
        warn(f"Marked, and changed since: {_listed(changed)}. The marks still count.")
    if orphans := entered.noted(marks.ORPHAN):
        warn(f"Kept in marks.csv but not counted, as nobody matches: {_listed(orphans)}.")
    return entries


def _read_marks(
    out: Path, scheme: Scheme, files: Sequence[Path], entries: list[Entry]
) -> tuple[marks.Marks, list[str]]:
    entered = marks.Marks(out, scheme)
    return entered, [entered.take(path, entries) for path in files]


def _default_jobs(limits: Limits) -> int:
    """One for each core, if the memory allows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, int(psutil.virtual_memory().available / 1e9 / limits.gigabytes)))


def _note_worked_answers(entries: list[Entry], scheme: Scheme) -> None:
    worked = {part.id: "".join(part.solution.split()) for part in scheme.parts}
    for entry in entries:
        copied = [
            name
            for name, answer in entry.answers.items()
            if len(worked[name]) > 80 and worked[name] in "".join(answer.text.split())
        ]
        if copied:
            entry.remarks["Word for word the worked answer"] = copied


def _pictures(master: Master) -> dict[str, str]:
    return {
        name: f"data:{mime};base64,{''.join(data.split())}"
        for cell in master.notebook.cells
        for name, bundle in cell.get("attachments", {}).items()
        for mime, data in bundle.items()
    }


def _summary(
    entries: list[Entry], scheme: Scheme, ran: int, pool: pooling.Pool | None, out: Path
) -> list[str]:
    graded = sum(entry.status == GRADED for entry in entries)
    lines = [f"Graded {graded} submission{'s' * (graded != 1)} of {scheme.name}."]
    if scheme.checks and ran < graded:
        lines[0] += f" The code of {graded - ran} was unchanged, and was not run again."
    for title, listed in {
        "Missing": [entry for entry in entries if entry.status == MISSING],
        "Unreadable": [entry for entry in entries if entry.status == UNREADABLE],
        "Not on the roster": [entry for entry in entries if not entry.enrolled],
        "With a note": [e for e in entries if e.status == GRADED and e.all_notes],
    }.items():
        if listed:
            lines.append(f"{title} ({len(listed)}): {_listed([e.student.id for e in listed])}")
    if pool:
        lines.append(f"Pooled {len(pool.pairs)} of the class's pairs in class-results.html.")
    if unmarked := sum(entry.unmarked for entry in entries):
        lines.append(
            f"Written answers still to mark: {unmarked}. They count 0 until you mark them on "
            "their pages or in marks.csv, and run this again."
        )
    return [*lines, f"Wrote {out / 'gradebook.csv'}. Start at {out / 'index.html'}."]


def _listed(names: list[str], most: int = 20) -> str:
    """A file's name may hold characters that a terminal would obey."""
    shown = ", ".join(name if name.isprintable() else repr(name) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
