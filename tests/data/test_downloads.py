"""Downloads, against a server on loopback. No test reaches a real host."""

import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import torch

import oatlab
from data.samples import chw, encoded, folder, parquet_bytes, pixels, tar_bytes
from oatlab import UserError
from oatlab.cli import main
from oatlab.data import availability, downloading
from oatlab.data.catalogue import CATALOGUE, DOWNLOADS, Download, Remote, find_in

IMAGES = pixels(8, side=160)
TAR = tar_bytes({f"val_256/{n}.png": encoded(image) for n, image in enumerate(IMAGES)})
MD5 = hashlib.md5(TAR).hexdigest()
REAL = dict(DOWNLOADS)


class Handler(BaseHTTPRequestHandler):
    """Serves /FAULTS/name. The faults, joined by commas, apply to one request after another."""

    def do_GET(self):
        server, (_, faults, name) = self.server, self.path.split("/")
        earlier = sum(path == self.path for path, _ in server.requests)
        fault = faults.split(",")[min(earlier, faults.count(","))]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((self.path, start))
        body = server.files.get(name, TAR)
        if fault == "missing":
            return self.send_error(404)
        if fault.isdecimal() or fault == "hub":
            self.send_response(302 if fault == "hub" else int(fault))
            self.send_header("Location", self.path)
            self.send_header("X-Linked-Etag", f'"{hashlib.sha256(body).hexdigest()}"')
            if fault == "429":
                self.send_header("Retry-After", "86400")
            return self.end_headers()
        if fault == "page":
            body, start = b"<!DOCTYPE html><html>Sign in to the network</html>", 0
        start = 0 if fault == "no-ranges" else start
        body = body[start:-1] + b"!" if fault == "corrupt" else body[start:]
        self.send_response(206 if start else 200)
        if fault != "no-length":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        sent = {"cut": 200_000, "stall": 200_000, "no-length": 200_000, "silent": 0}
        self.wfile.write(body[: sent.get(fault)])
        if fault in ("stall", "silent"):
            server.closing.wait()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, data):
    for name in REAL:
        monkeypatch.delitem(DOWNLOADS, name)
    monkeypatch.delenv("OATLAB_OFFLINE")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloading, "TIMEOUT", 0.5)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.files, server.closing = [], {}, threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}"

    def offer(*sources, checksum=MD5):
        remotes = [
            (Remote(f"{server.url}/{faults}/places365.tar", checksum),) for faults in sources
        ]
        monkeypatch.setitem(DOWNLOADS, "places365", Download(1, tuple(remotes)))

    server.offer = offer
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.closing.set()
    server.shutdown()
    server.server_close()


def assert_loads():
    assert torch.equal(oatlab.load("places365").train.images, chw(IMAGES))


def test_a_set_is_downloaded_once_and_not_into_the_data_folder(server, data, cache):
    server.offer("fine")
    assert (availability("places365").present, availability("places365").downloadable) == (0, 1)
    assert_loads()
    assert_loads()
    assert len(server.requests) == 1
    assert availability("places365").present
    assert (list(data.iterdir()), (cache / "data/places365.tar").read_bytes()) == ([], TAR)


def test_the_data_folder_comes_first(server, data):
    server.offer("fine")
    (data / "places365.anything").write_bytes(TAR)
    assert_loads()
    assert server.requests == []


@pytest.mark.parametrize("faults", ["cut", "stall,fine", "cut,no-ranges", "no-length,fine"])
def test_a_download_that_is_cut_or_stalls_is_resumed(server, faults):
    server.offer(faults)
    assert_loads()
    assert server.requests[1][1] > 0


@pytest.mark.parametrize("fault", ["page", "missing", "corrupt", "silent"])
def test_a_bad_source_gives_way_to_the_next(server, fault):
    server.offer(fault, "fine")
    assert_loads()
    assert server.requests[0][0].startswith(f"/{fault}")


@pytest.mark.parametrize(
    ("fault", "checksum", "cause"),
    [
        ("page", MD5, "web page"),
        ("page", "", "web page"),
        ("no-length", "", "no length"),
        ("corrupt", MD5, "checksum is wrong"),
        ("hub,corrupt", "", "checksum is wrong"),
        ("missing", MD5, "HTTP 404"),
        ("silent", MD5, "stopped answering"),
    ],
)
def test_a_bad_download_is_never_kept_as_good(server, fault, checksum, cause):
    server.offer(fault, checksum=checksum)
    with pytest.raises(UserError, match=f"{cause}.*by hand"):
        oatlab.load("places365")
    assert not availability("places365").present


def test_the_checksum_in_a_redirect_verifies_a_resumed_download(server):
    server.offer("hub,cut,hub,fine", checksum="")
    assert_loads()


def test_a_busy_server_is_asked_again_but_not_for_ever(server, monkeypatch):
    waits = []
    monkeypatch.setattr(downloading, "time", SimpleNamespace(sleep=waits.append))
    server.offer("503", "429,503,fine")
    assert_loads()
    assert waits == [1, 4, 15, 60, 4]


def test_a_later_call_resumes_even_after_a_sign_in_page(server):
    server.offer("cut,page,fine")
    with pytest.raises(UserError):
        oatlab.load("places365")
    assert_loads()
    assert server.requests[-1][1] == server.requests[-2][1] > 0


def test_a_source_of_two_files_with_sha256_into_a_class_folder(server, data, monkeypatch):
    for split in ("train", "test"):
        server.files[f"{split}-0.parquet"] = parquet_bytes(IMAGES[:2, :32, :32], [3, 5])
    remotes = tuple(
        Remote(f"{server.url}/fine/{name}", hashlib.sha256(content).hexdigest())
        for name, content in server.files.items()
    )
    monkeypatch.setitem(DOWNLOADS, "cifar10", Download(1, (remotes,)))
    assert main(["data", "download", "cifar10", "--to", str(data)]) == 0
    loaded = oatlab.load("cifar10")
    assert [loaded.classes[label] for label in loaded.test.labels] == ["cat", "dog"]
    assert len(server.requests) == 2


def test_what_is_here_is_copied_into_a_class_folder(server, data, tmp_path):
    server.offer("fine")
    (data / "places365.tar").write_bytes(TAR)
    assert main(["data", "download", "places365", "--to", str(tmp_path / "class")]) == 0
    assert ((tmp_path / "class/places365.tar").read_bytes(), server.requests) == (TAR, [])


def test_nothing_is_asked_for_offline_or_with_a_mistyped_data_folder(server, monkeypatch, data):
    server.offer("fine")
    monkeypatch.setenv("OATLAB_DATA", str(data / "typo"))
    with pytest.raises(UserError, match="not a folder"):
        oatlab.load("places365")
    monkeypatch.delenv("OATLAB_DATA")
    monkeypatch.setenv("OATLAB_OFFLINE", "1")
    with pytest.raises(UserError, match="OATLAB_OFFLINE is set"):
        oatlab.load("places365")
    assert server.requests == []


@pytest.mark.parametrize("name", REAL)
def test_each_real_download_would_be_found_under_its_name(tmp_path, name):
    assert name in CATALOGUE
    for number, (remote, *others) in enumerate(REAL[name].sources):
        saved = name if others else remote.save_as or remote.url.rpartition("/")[2]
        path = folder(tmp_path / str(number), {saved: b""}) / saved
        assert find_in(path.parent, name) == path


def test_tiny_imagenet_from_its_copy_keeps_the_classes_that_filtering_needs(server, monkeypatch):
    wnids = ["n02123045", "n01443537"]  # a cat and a goldfish
    server.files["train.parquet"] = parquet_bytes(IMAGES[:2, :64, :64], [0, 1], wnids)
    (original,), (copy,) = REAL["tiny-imagenet"].sources
    sources = (
        (original._replace(url=f"{server.url}/missing/tiny-imagenet-200.zip"),),
        (copy._replace(url=f"{server.url}/fine/train.parquet"),),
    )
    monkeypatch.setitem(DOWNLOADS, "tiny-imagenet", Download(1, sources))
    own = oatlab.ImageSet(chw(pixels(4, 64, 1)), [0, 1, 0, 1])
    target = oatlab.Dataset(own[:2], own[2:], ("cat", "ship"))
    kept = oatlab.data.as_ood(oatlab.load("tiny-imagenet"), target)
    assert torch.equal(kept.images, chw(IMAGES[1:2, :64, :64]))


def test_on_colab_a_large_set_is_downloaded_only_on_request(server, monkeypatch):
    server.offer("fine")
    DOWNLOADS["places365"] = DOWNLOADS["places365"]._replace(megabytes=8000)
    assert availability("places365").downloadable
    monkeypatch.setenv("COLAB_RELEASE_TAG", "any")
    with pytest.raises(UserError, match="8,000 MB"):
        oatlab.load("places365")
    assert (availability("places365").downloadable, server.requests) == (False, [])
    assert main(["data", "download", "places365"]) == 0
    assert_loads()


def test_a_rename_that_windows_refuses_at_first_is_tried_again(server, monkeypatch):
    refused, replace = set(), os.replace

    def busy_once(source, target):
        if target not in refused:
            refused.add(target)
            raise PermissionError("a virus scanner has it open")
        replace(source, target)

    monkeypatch.setattr(os, "replace", busy_once)
    server.offer("fine")
    assert_loads()
    assert {"data", "sets-v1"} <= {target.parent.name for target in refused}
