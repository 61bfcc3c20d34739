"""The course seed, which draws an assignment's variant and its hidden cases."""

import json
import os
import secrets
from pathlib import Path

import platformdirs

from oatlab.messages import UserError, announce_once

VERSION = 1


def seed_file() -> Path:
    folder = os.environ.get("OATLAB_CONFIG") or platformdirs.user_config_path("oatlab", False)
    return Path(folder).expanduser() / "course-seed.json"


def private_seed() -> str:
    """This user's course seed, which is made on first use."""
    path = seed_file()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump({"version": VERSION, "course_seed": secrets.token_hex(16)}, file)
    announce_once(f"Your private course seed is in {path}. Back it up, and keep it from students.")
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != VERSION:
            raise ValueError(f"it has version {stored['version']}, and this kit reads {VERSION}")
        return str(stored["course_seed"])
    except (ValueError, TypeError, KeyError) as error:
        raise UserError(
            f"{path} cannot be read ({error}). Restore it from a backup, or delete it to start a "
            "new course."
        ) from None
