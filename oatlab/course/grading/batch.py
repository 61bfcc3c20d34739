"""Grading a class: gather the submissions, mark their code, merge the marks, write it all out."""

import os
from collections.abc import Sequence
from pathlib import Path

import psutil

from oatlab.course.grading import marks, pooling
from oatlab.course.grading.gradebook import STATE_FILE, load_state, write_gradebook
from oatlab.course.grading.isolation import Limits, check_limits, mark_code
from oatlab.course.grading.pages import feedback_names, write_pages
from oatlab.course.grading.roster import Roster, Student, read_roster
from oatlab.course.grading.work import GRADED, MISSING, UNREADABLE, Work, gather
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
) -> list[Work]:
    is_ours = (out / marks.FILE).exists() or (out / STATE_FILE).exists()
    is_foreign = (out / "index.html").exists() and not is_ours
    if out.is_file() or out.resolve() == submissions.resolve() or is_foreign:
        raise UserError(f"{out} holds something else. Give the grades an --out of their own.")
    state = load_state(out, master.name)
    students = read_roster(roster) if roster else Roster()
    scheme = marking_scheme(master, course_seed)
    works = gather(submissions, out, students, scheme)
    _read_marks(out, scheme, marks_files, works)  # A typing error should not wait for the code.

    if rerun:
        state.code.clear()
    solution = Submission(solution_copy(master, course_seed))
    check_limits(Work(Student(""), GRADED, submission=solution), scheme, limits, state.code)
    out.mkdir(parents=True, exist_ok=True)
    try:
        ran = mark_code(works, scheme, limits, jobs or _default_jobs(limits), state.code)
        _note_worked_answers(works, scheme)
        # Read again, since the instructor may have gone on marking meanwhile.
        entered, reports = _read_marks(out, scheme, marks_files, works)
        entered.merge(works)
        entered.save()
        if pool := pooling.pool_results(works):
            pool.save(out)
        write_gradebook(out, works, scheme, feedback_names(works), state)
        pages = write_pages(out, works, scheme, pool, _pictures(master))
        if pool:
            pages.append(pooling.FILE)
        for stale in set(state.pages) - set(pages):
            if (out / stale).resolve().is_relative_to(out.resolve()):
                (out / stale).unlink(missing_ok=True)
        state.pages = pages
    finally:
        state.save(out)

    announce("\n".join([*reports, *_summary(works, scheme, ran, pool, out)]))
    if changed := entered.noted(marks.CHANGED):
        warn(f"Marked, and changed since: {_listed(changed)}. The marks still count.")
    if orphans := entered.noted(marks.ORPHAN):
        warn(f"Kept in marks.csv but not counted, as nobody matches: {_listed(orphans)}.")
    return works


def _read_marks(
    out: Path, scheme: Scheme, files: Sequence[Path], works: list[Work]
) -> tuple[marks.Marks, list[str]]:
    entered = marks.Marks(out, scheme)
    return entered, [entered.take(path, works) for path in files]


def _default_jobs(limits: Limits) -> int:
    """One for each core, if the memory allows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, int(psutil.virtual_memory().available / 1e9 / limits.gigabytes)))


def _note_worked_answers(works: list[Work], scheme: Scheme) -> None:
    worked = {part.id: "".join(part.solution.split()) for part in scheme.parts}
    for work in works:
        copied = [
            name
            for name, answer in work.answers.items()
            if len(worked[name]) > 80 and worked[name] in "".join(answer.text.split())
        ]
        if copied:
            work.remarks["Word for word the worked answer"] = copied


def _pictures(master: Master) -> dict[str, str]:
    return {
        name: f"data:{mime};base64,{''.join(data.split())}"
        for cell in master.notebook.cells
        for name, bundle in cell.get("attachments", {}).items()
        for mime, data in bundle.items()
    }


def _summary(
    works: list[Work], scheme: Scheme, ran: int, pool: pooling.Pool | None, out: Path
) -> list[str]:
    graded = sum(work.status == GRADED for work in works)
    lines = [f"Graded {graded} of {scheme.name}'s submissions."]
    if scheme.checks and ran < graded:
        lines[0] += f" The code of {graded - ran} was unchanged, and was not run again."
    for title, listed in {
        "Missing": [work for work in works if work.status == MISSING],
        "Unreadable": [work for work in works if work.status == UNREADABLE],
        "Not on the roster": [work for work in works if not work.enrolled],
        "With a note": [e for e in works if e.status == GRADED and e.all_notes],
    }.items():
        if listed:
            lines.append(f"{title} ({len(listed)}): {_listed([e.student.id for e in listed])}")
    if pool:
        lines.append(f"Pooled {len(pool.pairs)} of the class's pairs in class-results.html.")
    if unmarked := sum(work.unmarked for work in works):
        lines.append(
            f"Written answers still to mark: {unmarked}. They count 0 until you mark them on "
            "their pages or in marks.csv, and run this again."
        )
    return [*lines, f"Wrote {out / 'gradebook.csv'}. Start at {out / 'index.html'}."]


def _listed(names: list[str], most: int = 20) -> str:
    """A file's name may hold characters that a terminal would obey."""
    shown = ", ".join(name if name.isprintable() else repr(name) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
