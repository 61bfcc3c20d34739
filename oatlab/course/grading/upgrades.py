"""Opening grading folders in their older formats."""

import json
from pathlib import Path

from oatlab.course.grading import sheets
from oatlab.course.grading.store import VERSION, Edit, Store, StoredFile
from oatlab.course.grading.work import MARKING_FIELDS, load_class
from oatlab.course.marking import Scheme
from oatlab.messages import UserError

FIRST_STATE = "grading.json"  # of version 0.1, which had no store


def open_store(out: Path) -> Store:
    """In version 1, an edit of the field "answer" made earlier files' marks count for its file."""
    store = Store(out)
    if store.pragma("user_version") == VERSION:
        return store
    outline, copies = store.get("scheme"), []
    for work in load_class(store, Scheme.from_outline(outline)) if outline else []:
        target = work.targets[0]
        for part in {e.part for e in work.edits if (e.target, e.field) == (target, "answer")}:
            edits = [e for e in work.edits if e.part == part and e.field in MARKING_FIELDS]
            counted = {e.field: e.value for e in sorted(edits, key=lambda e: e.target == target)}
            for name, value in counted.items() - work.typed(part).items():
                copies.append(Edit(target, part, name, value, edits[-1].time, "upgrade"))
    store.add_edits(copies)
    store.database.execute(f"PRAGMA user_version = {VERSION}")
    return store


def open_first_layout(store: Store, files: list[StoredFile]) -> str:
    """Returns the folder's assignment. Its marks.csv is then taken like any other."""
    path, gradebook = store.out / FIRST_STATE, store.out / "gradebook.csv"
    try:
        state = json.loads(path.read_bytes())
        if state["version"] != 1:
            raise ValueError(f"it has version {state['version']}")
    except (ValueError, TypeError, KeyError) as error:
        raise UserError(
            f"{path} cannot be used ({error}). Delete it: it holds no typed mark."
        ) from None
    if gradebook.exists():
        sheet = sheets.read(gradebook, "file".__eq__, 'a column headed "file"')
        graded = {row[sheet.headings.index("file")] for row in sheet.rows.values()} - {""}
        names = {file.label.rpartition("/")[2] for file in files}
        absent = [label for label in graded if label.rpartition("/")[2] not in names]
        if absent or len(files) < len(graded):
            raise UserError(
                f"{store.out} is from version 0.1, which kept no submissions. Grade all of them "
                f"into it once, or move {gradebook.name} away to go on without the absent ones."
            )
    feedback = [page for page in state.get("pages", []) if page.startswith("feedback/")]
    store.set(gradebook=state.get("gradebook", "")[:8], pages=feedback)
    return str(state["assignment"])
