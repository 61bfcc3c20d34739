"""One student's upload, however bad, costs only that student."""

import io
import os
import zipfile

import pytest

from oatlab import UserError, archives
from oatlab.course.grading.uploads import uploads


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


@pytest.mark.parametrize("name_the_folder", [False, True])
def test_bad_zips_spare_the_rest_of_the_class(tmp_path, monkeypatch, name_the_folder):
    monkeypatch.setattr(archives, "FREE_EXPANSION", 2**20)
    deep = b""
    for _ in range(4):
        deep = zipped({"in.zip": deep})
    part = zipped({"a.ipynb": bytes(600_000)})
    files = {
        "bomb.ipynb": bytes(2**23),
        "cut.zip": part[:50],
        "deep.zip": deep,
        "empty.zip": zipped({}),
        "many.zip": zipped({"1.zip": part, "2.zip": part}),
        "whole.zip": zipped({"../a.ipynb": b"{}", "__MACOSX/._a.ipynb": b""}),
    }
    (tmp_path / "all.zip").write_bytes(zipped(files))
    found = uploads(tmp_path if name_the_folder else tmp_path / "all.zip")
    assert {up.label.removeprefix("all.zip/"): bool(up.fault) for up in found} == {
        "bomb.ipynb": True,
        "cut.zip": True,
        "deep.zip/in.zip/in.zip/in.zip": True,
        "empty.zip": True,
        "many.zip/1.zip/a.ipynb": False,
        "many.zip/2.zip/a.ipynb": True,
        "whole.zip/a.ipynb": False,
    }


@pytest.mark.skipif(os.name == "nt", reason="Windows has no named pipes in folders")
def test_a_pipe_and_a_broken_link_are_named_and_not_opened(tmp_path):
    os.mkfifo(tmp_path / "a.ipynb")
    (tmp_path / "b.ipynb").symlink_to(tmp_path / "gone")
    assert [upload.fault for upload in uploads(tmp_path)] == ["not a plain file"] * 2


@pytest.mark.parametrize("content", [b"", b"<html>", zipped({"a.ipynb": b"{}"})[:40]])
def test_a_download_that_failed_is_refused(tmp_path, content):
    (tmp_path / "all.zip").write_bytes(content)
    with pytest.raises(UserError, match="cut short"):
        list(uploads(tmp_path / "all.zip"))
