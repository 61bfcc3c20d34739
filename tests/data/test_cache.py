import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import oatlab
from data.samples import contents, encoded, flat, folder, numbered, zipped
from oatlab import UserError
from oatlab.cli import main
from oatlab.data import cache as cache_module
from oatlab.data import readers, store
from oatlab.data.readers import decoding

FILES = numbered("a/1.png", "a/2.png", "b/3.png")


def entries(cache):
    return [path for path in cache.glob("sets-*/*") if path.is_dir()]


@pytest.fixture
def reads(monkeypatch):
    calls, read = [], readers.read
    monkeypatch.setattr(readers, "read", lambda *args: (calls.append(args), read(*args)))
    return calls


def test_a_set_is_decoded_once_for_each_size_and_version(tmp_path, reads, monkeypatch):
    path = zipped(tmp_path / "set.zip", FILES)
    for size in (None, None, 6, 6):
        oatlab.load(path, size)
    assert len(reads) == 2
    monkeypatch.setattr(cache_module, "VERSION", 999)
    oatlab.load(path)
    assert len(reads) == 3


def test_a_changed_source_is_noticed_and_its_old_entry_removed(tmp_path, cache):
    def bmp(grey):
        return encoded(np.full((8, 8, 3), grey, np.uint8), "BMP")

    path = folder(tmp_path / "set", FILES | {"b/4.bmp": bmp(3)})
    before = oatlab.load(path)
    folder(path, {"b/4.bmp": bmp(40)})  # the same name and size
    os.utime(path / "b/4.bmp", ns=(1, 1))  # a file system's clock may be coarse
    assert contents(oatlab.load(path))[-1] == (40, "b")
    (path / "a/2.png").rename(path / "b/2.png")
    assert contents(oatlab.load(path))[1] == (1, "b")
    folder(path, {"c/5.png": flat(5)})
    assert oatlab.load(path).classes == ("a", "b", "c")
    assert contents(before)[-1] == (3, "b")
    assert len(entries(cache)) == 1 or sys.platform == "win32"


def test_writing_to_loaded_images_does_not_reach_the_cache(tmp_path):
    path = folder(tmp_path, FILES)
    oatlab.load(path).train.images.fill_(255)
    assert contents(oatlab.load(path))[0] == (0, "a")


@pytest.mark.parametrize("name", ["train.npy", "train-labels.npy", store.MANIFEST])
def test_a_damaged_entry_is_built_again(tmp_path, cache, name):
    path = folder(tmp_path, FILES)
    expected = contents(oatlab.load(path))
    file = entries(cache)[0] / name
    file.write_bytes(file.read_bytes()[:-10])
    assert contents(oatlab.load(path)) == expected


def test_an_interrupted_build_leaves_nothing(tmp_path, cache, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(decoding, "scaled", interrupt)
    with pytest.raises(KeyboardInterrupt):
        oatlab.load(folder(tmp_path, FILES))
    assert entries(cache) == []


@pytest.mark.slow
def test_several_processes_build_once_even_after_one_was_killed(tmp_path):
    script = """if True:
        import os, sys, time, oatlab
        from oatlab.data import readers
        read = readers.read
        def slow(*args):
            print("built", flush=True)
            read(*args)
            os._exit(1) if sys.argv[2] == "die" else time.sleep(1)
        readers.read = slow
        print(oatlab.load(sys.argv[1]).train.fingerprint)"""
    command = [sys.executable, "-c", script, str(folder(tmp_path / "set", FILES))]
    assert subprocess.run([*command, "die"], capture_output=True).stdout.strip() == b"built"
    both = [subprocess.Popen([*command, "live"], stdout=subprocess.PIPE, text=True) for _ in "ab"]
    outputs = [process.communicate()[0].split() for process in both]
    assert sum(output.count("built") for output in outputs) == 1
    assert {output[-1] for output in outputs} == {oatlab.load(tmp_path / "set").train.fingerprint}
    assert len(entries(oatlab.data.cache_folder())) == 1


def test_a_cache_that_cannot_be_written_or_is_full_names_the_cure(tmp_path, monkeypatch):
    path = folder(tmp_path / "set", FILES)
    monkeypatch.setattr(store.shutil, "disk_usage", lambda _: type("Usage", (), {"free": 9}))
    with pytest.raises(UserError, match="GB free"):
        oatlab.load(path)
    monkeypatch.setenv("OATLAB_CACHE", str(path / "a/1.png/cache"))
    with pytest.raises(UserError, match="Set OATLAB_CACHE"):
        oatlab.load(path)


def test_a_cache_inside_the_source_is_not_part_of_it(tmp_path, monkeypatch, reads):
    monkeypatch.setenv("OATLAB_CACHE", str(tmp_path / "cache"))
    for _ in range(2):
        assert len(oatlab.load(folder(tmp_path, {} if reads else FILES)).train) == 3
    assert len(reads) == 1


def test_a_saved_set_opens_in_place_and_a_newer_format_is_refused(tmp_path, reads):
    original = oatlab.load(folder(tmp_path / "set", FILES))
    store.save(original, tmp_path / "saved")
    assert contents(oatlab.load(tmp_path / "saved")) == contents(original)
    assert len(reads) == 1
    assert np.array_equal(np.load(tmp_path / "saved/train.npy"), original.train.images)
    with pytest.raises(UserError, match="exists already"):
        store.save(original, tmp_path / "saved")
    (tmp_path / "saved" / store.MANIFEST).write_text('{"format": 3}', encoding="utf-8")
    with pytest.raises(UserError, match="format 3"):
        oatlab.load(tmp_path / "saved")


def zero_the_end(file, keep_time=False):
    before = file.stat()
    file.write_bytes(file.read_bytes()[:-16] + bytes(16))
    os.utime(file, ns=(1, before.st_mtime_ns if keep_time else 1))


@pytest.mark.parametrize("name", ["train.npy", "train-labels.npy"])
def test_zero_bytes_are_found_by_a_checksum(tmp_path, cache, name):
    path = folder(tmp_path / "set", FILES)
    expected = oatlab.load(path).train.fingerprint
    store.save(oatlab.load(path), tmp_path / "saved")
    for place in (entries(cache)[0], tmp_path / "saved"):
        zero_the_end(place / name, keep_time="labels" in name)
    assert oatlab.load(path).train.fingerprint == expected
    with pytest.raises(UserError, match=f"{name} is damaged"):
        oatlab.load(tmp_path / "saved")


def test_a_copy_of_a_prepared_set_and_an_entry_without_checksums_open(tmp_path, cache, reads):
    path = folder(tmp_path / "set", FILES)
    expected = contents(oatlab.load(path))
    shutil.copytree(entries(cache)[0], tmp_path / "copy", copy_function=shutil.copyfile)
    manifest = entries(cache)[0] / store.MANIFEST
    fields = json.loads(manifest.read_bytes())
    del fields["checksums"]
    manifest.write_text(json.dumps(fields), encoding="utf-8")
    assert contents(oatlab.load(path)) == contents(oatlab.load(tmp_path / "copy")) == expected
    assert len(reads) == 1


def test_a_new_way_to_read_layouts_spares_the_catalogue(tmp_path, data, reads, monkeypatch):
    simpsons, mine = folder(data / "simpsons", FILES), folder(tmp_path / "mine", FILES)
    for version in ("", "new"):
        monkeypatch.setattr("oatlab.data.loading.LAYOUT_VERSION", version)
        oatlab.load("simpsons"), oatlab.load(mine)
    assert [path for path, *_ in reads] == [simpsons, mine, mine]


def test_a_huge_size_is_refused_before_anything_is_written(cache, capsys):
    assert main(["data", "describe", "planted", "--size", "2048"]) == 2
    assert "up to 1024" in capsys.readouterr().err
    assert entries(cache) == []


def test_load_takes_sizes_up_to_4096(tmp_path):
    photographs = folder(tmp_path / "a", FILES)
    assert oatlab.load(photographs, size=1536).train.shape[1:] == (1536, 1536)
    with pytest.raises(UserError, match="4096"):
        oatlab.load(photographs, size=4097)


@pytest.mark.parametrize(
    "error",
    [MemoryError(), OSError("out of memory error when reading image file"), OSError(5, "I/O")],
)
def test_a_transient_error_is_not_cached_as_a_bad_image(tmp_path, monkeypatch, error):
    path, errors, scaled = folder(tmp_path, FILES), [error], decoding.scaled

    def fail_once(*arguments):
        if errors:
            raise errors.pop()
        return scaled(*arguments)

    monkeypatch.setattr(decoding, "scaled", fail_once)
    with pytest.raises(UserError, match=r"Memory ran out|I/O"):
        oatlab.load(path)
    assert len(oatlab.load(path).train) == 3
