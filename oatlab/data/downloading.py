"""Downloads that resume, time out, are verified, and fall back on a second source.

A file gets its real name only once it is verified, so a bad download is never taken for data.
"""

import hashlib
import re
import shutil
import time
from pathlib import Path
from urllib.parse import urlsplit

import requests

from oatlab.data.cache import locked, short_hash
from oatlab.data.catalogue import (
    CATALOGUE,
    DOWNLOADS,
    Remote,
    availability,
    find,
    find_in,
    instructions,
    is_offline,
)
from oatlab.data.folders import download_folder
from oatlab.files import atomic_path, is_web_page, rename
from oatlab.messages import UserError, announce, progress

TIMEOUT = 20.0  # seconds without a byte
_ATTEMPTS = 2  # in a row that get no further
_WAITS = (1, 4, 15)  # seconds before a busy server is asked again, unless it names a time
_LONGEST_WAIT = 60


class _Failed(Exception):
    """This source will not give the file. Asking again would not help."""


def download_all(names: list[str], folder: Path | None = None) -> None:
    """Fetch what is not here. With a `folder`, see that each is in it, by copying if possible."""
    # Looking up every name first means that a typo costs no download.
    for name, state in [(name, availability(name)) for name in names]:
        if name not in CATALOGUE or CATALOGUE[name].generated:
            announce(f"{name}: nothing to download. {state.how}")
            continue
        path = find(name) or download(name, folder, asked=True)
        announce(f"{name}: {(find_in(folder, name) or _copy(path, folder)) if folder else path}")


def download(name: str, folder: Path | None = None, asked: bool = False) -> Path:
    """Fetch a catalogue entry into `folder`, unless it is there, and return where it is.

    `asked` says that the user asked for this download, and not only for the data.
    """
    folder = folder or download_folder()
    possible = name in DOWNLOADS and not is_offline()
    if not (possible if asked else availability(name).downloadable):
        if found := find_in(folder, name):
            return found
        raise UserError(f"{name} is not here. {availability(name).how}")
    sources = DOWNLOADS[name].sources
    with locked(folder / f".{short_hash(sources)}.lock"):
        if found := find_in(folder, name):
            return found
        failures = []
        stages = [folder / f".{short_hash(source)}.partial" for source in sources]
        for source, stage in zip(sources, stages, strict=True):
            host = urlsplit(source[0].url).netloc
            announce(f"Downloading {name}, about {DOWNLOADS[name].megabytes:,} MB, from {host}.")
            stage.mkdir(exist_ok=True)
            try:
                files = [_fetch(remote, stage) for remote in source]
            except _Failed as failure:
                failures.append(f"{host}: {failure}")
                continue
            ready, place = (files[0], files[0].name) if len(files) == 1 else (stage, name)
            rename(ready, folder / place)
            for leftover in stages:
                shutil.rmtree(leftover, ignore_errors=True)
            return folder / place
    raise UserError(
        f"{name} could not be downloaded ({'; '.join(failures)}). Try again: what has arrived is "
        f"kept. {instructions(name)}"
    )


def _copy(path: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_path(folder / path.name) as copy:
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, copy)
    return folder / path.name


def _fetch(remote: Remote, stage: Path) -> Path:
    path = stage / (remote.save_as or remote.url.rpartition("/")[2])
    if path.exists():
        return path
    part = path.with_name(path.name + ".part")
    part.touch()
    resumed = part.stat().st_size > 0
    verified = _verified(_complete(remote, part), part)
    if resumed and not verified:  # what was kept may have been the bad part
        part.write_bytes(b"")
        verified = _verified(_complete(remote, part), part)
    if not verified:
        part.unlink()
        raise _Failed("the file's checksum is wrong")
    rename(part, path)
    return path


def _complete(remote: Remote, part: Path) -> str:
    """Keep resuming while each attempt gets further than any before. Returns the checksum due."""
    furthest, idle = part.stat().st_size, 0
    while True:
        try:
            with _request(remote.url, part.stat().st_size) as reply:
                checksum = remote.checksum or _checksum_from_host(reply)
                if _receive(reply, part, checksum):
                    return checksum
            reason = "the file was cut short"
        except requests.RequestException as error:
            stalled = isinstance(error, requests.Timeout) or "timed out" in str(error)
            reason = "it stopped answering" if stalled else "the connection failed"
        idle = 0 if part.stat().st_size > furthest else idle + 1
        furthest = max(furthest, part.stat().st_size)
        if idle == _ATTEMPTS:
            raise _Failed(reason)


def _request(url: str, start: int) -> requests.Response:
    """Ask for a file from this byte on, and again if the server is busy."""
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    waits = iter(_WAITS)
    while True:
        reply = requests.get(url, headers=headers, stream=True, timeout=TIMEOUT)
        if reply.status_code not in (429, 503) or not (wait := next(waits, 0)):
            return reply
        reply.close()
        named = reply.headers.get("Retry-After", "")
        wait = min(int(named), _LONGEST_WAIT) if named.isdecimal() else wait
        announce(f"The server is busy. Asking again in {wait} s.")
        time.sleep(wait)


def _checksum_from_host(reply: requests.Response) -> str:
    """Hugging Face gives a large file's SHA-256 in its redirect to the file."""
    tags = " ".join(step.headers.get("X-Linked-Etag", "") for step in (*reply.history, reply))
    return match[0] if (match := re.search("[0-9a-f]{64}", tags)) else ""


def _receive(reply: requests.Response, part: Path, checksum: str) -> bool:
    """Write the rest of the file. True if it is now as long as the server says."""
    have = part.stat().st_size
    if reply.status_code == 416:  # there is no rest
        if reply.headers.get("Content-Range") == f"bytes */{have}":
            return True
        part.write_bytes(b"")
        return False
    if not reply.ok:
        raise _Failed(f"HTTP {reply.status_code} {reply.reason}")
    have = have if reply.status_code == 206 else 0  # not every server can resume
    length = reply.headers.get("Content-Length", "")
    total = have + int(length) if length.isdecimal() else None
    if total is None and not checksum:
        raise _Failed("it gives no length, so a cut could not be detected")
    bar = progress(part.stem, total, initial=have, unit="B", unit_scale=True)
    with bar, part.open("r+b") as file:
        file.seek(have)
        for block in reply.iter_content(2**16):
            if file.tell() == 0:
                if is_web_page(block):
                    raise _Failed("it sent a web page, perhaps a network's sign-in page")
                file.truncate()
            bar.update(file.write(block))
    return _verified(checksum, part) if total is None else part.stat().st_size == total > 0


def _verified(checksum: str, path: Path) -> bool:
    if not checksum:
        return True
    digest = hashlib.new("md5" if len(checksum) == 32 else "sha256", usedforsecurity=False)
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest() == checksum
