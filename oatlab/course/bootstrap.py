"""The code that a handout runs before it has the kit.

`handout.py` writes one of these functions into the set-up cell, so each stands alone, on the
standard library. Both put the kit in a temporary folder at the front of the import path, which
leaves every installed package as it was.
"""


def unpack_kit(copy: str) -> None:
    """Unpack the kit into a temporary folder. Nothing is installed or upgraded."""
    import atexit
    import base64
    import io
    import shutil
    import sys
    import tempfile
    import zipfile

    if "oatlab" in sys.modules:
        return
    folder = tempfile.mkdtemp(prefix="oatlab-kit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        zipfile.ZipFile(io.BytesIO(base64.b64decode(copy))).extractall(folder)
    except OSError:
        raise  # A full disk explains itself.
    except Exception:
        advice = "The kit in this cell is damaged. Paste the cell again from the original handout."
        raise RuntimeError(advice) from None
    sys.path.insert(0, folder)


def fetch_kit(url: str) -> None:
    """Fetch the kit into a temporary folder, unless it is installed. Nothing is upgraded."""
    import atexit
    import importlib.util
    import pathlib
    import shutil
    import subprocess
    import sys
    import tempfile

    found = importlib.util.find_spec("oatlab")
    if found and found.origin and (pathlib.Path(found.origin).parent / "course/colab.py").exists():
        return
    folder = tempfile.mkdtemp(prefix="oatlab-kit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-input", "--quiet"]
    pip = subprocess.run([*command, "--target", folder, url], capture_output=True)
    if pip.returncode or not pathlib.Path(folder, "oatlab").is_dir():
        advice = f"The kit could not be fetched from {url}. Try again, then tell your instructor."
        raise RuntimeError(f"{advice}\n{pip.stderr.decode(errors='replace')[-1000:]}")
    sys.path.insert(0, folder)
