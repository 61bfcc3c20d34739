"""Finding the course's notebooks, and giving a user copies without touching their work."""

from importlib import metadata
from pathlib import Path

from oatlab.files import atomic_write
from oatlab.messages import UserError, announce

TOUR = "00_tour.ipynb"


def notebook_folder() -> Path:
    """The originals: beside the package in a checkout, or under share/ when installed."""
    checkout = Path(__file__).resolve().parents[2]
    if (checkout / "start.py").exists() and (checkout / "notebooks" / TOUR).exists():
        return checkout / "notebooks"
    for distribution in metadata.distributions(name="oatlab"):
        for file in distribution.files or ():
            if file.name == TOUR and (found := Path(file.locate())).exists():
                return found.resolve().parent
    raise UserError("This install has no notebooks. Install the kit again: see docs/install.md.")


def copy_notebooks(folder: Path) -> None:
    originals = notebook_folder()
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder for the notebooks.")
    copied, kept = 0, []
    for original in sorted(originals.rglob("*.ipynb")):
        name = original.relative_to(originals)
        # The assignments' masters hold the solutions; `oatlab handout` makes students' copies.
        if name.parts[0] == "assignments" or any(part.startswith(".") for part in name.parts):
            continue
        copy, content = folder / name, original.read_bytes()
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(copy) as file:
                file.write(content)
            copied += 1
        elif copy.read_bytes() != content:
            kept.append(name.as_posix())
    if copied:
        announce(f"Copied {copied} notebook{'s' if copied > 1 else ''} to {folder}.")
    if kept:
        announce(f"Kept your own {', '.join(kept)}. Rename or delete one to get a fresh copy.")
