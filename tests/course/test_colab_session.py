"""What the set-up cell says and does on Colab, against a mock of its Drive."""

import importlib
import os
import sys
import types
from pathlib import Path
from unittest import mock

import pytest

from oatlab.course import colab
from oatlab.data import loading
from oatlab.data.folders import cache_folder, data_folder, download_folder

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Colab is Linux, and has links")


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """A Colab session in `tmp_path`. This is its `drive.mount`."""
    monkeypatch.chdir(tmp_path)
    mount = mock.Mock(side_effect=lambda at: Path(at, "MyDrive").mkdir(parents=True, exist_ok=True))
    for name in ("google.colab", "google.colab.drive"):
        monkeypatch.setitem(sys.modules, name, types.SimpleNamespace(mount=mount))
    with mock.patch.dict(os.environ):
        for name in ("OATLAB_DATA", "OATLAB_CACHE", "OATLAB_AUTOSAVE"):
            os.environ.pop(name, None)
        with mock.patch.object(Path, "is_dir", return_value=False):  # whatever /content is here
            importlib.reload(colab)
        yield mount


def test_downloads_and_runs_go_to_drive_and_decoded_images_do_not(mount, tmp_path):
    home = tmp_path.resolve() / "drive/MyDrive/oatlab"
    for _ in range(2):
        colab.set_up_session()
        assert Path.cwd() == home
        assert data_folder().resolve() == download_folder().resolve() == home / "downloads"
        assert not cache_folder().is_relative_to(home.parent)


def test_the_name_data_is_left_free_for_a_shortcut_which_is_then_used(mount, tmp_path):
    colab.set_up_session()
    (tmp_path / "shared").mkdir()
    Path("data").symlink_to(tmp_path / "shared")
    colab.set_up_session()
    assert data_folder().resolve() == tmp_path.resolve() / "shared"


def test_on_a_fresh_drive_a_missing_set_is_downloaded(mount, tmp_path):
    colab.set_up_session()
    with mock.patch("oatlab.data.downloading.download", return_value=tmp_path / "cifar"):
        assert loading._download("cifar10") == tmp_path / "cifar"


@pytest.mark.parametrize("how", ["unticked", "refused"])
def test_without_drive_it_warns_and_goes_on_with_the_sessions_disk(mount, tmp_path, capsys, how):
    usual = data_folder(), cache_folder()
    colab.set_up_session()
    capsys.readouterr()
    mount.side_effect = Exception("no thanks")
    colab.set_up_session(drive=how == "refused")
    said = capsys.readouterr().out
    assert "will be lost" in said
    assert ("no thanks" in said) == (how == "refused")
    assert (Path.cwd(), data_folder(), cache_folder()) == (tmp_path.resolve(), *usual)


def test_it_names_the_gpu_or_says_how_to_ask_for_one(mount, capsys):
    card = types.SimpleNamespace(name="Tesla T4", total_memory=15 * 2**30)
    with (
        mock.patch("torch.cuda.is_available", side_effect=[True, False]),
        mock.patch("torch.cuda.get_device_properties", return_value=card),
        mock.patch("oatlab.training.devices.unsupported", return_value=None),
        mock.patch("torch.backends.mps.is_available", return_value=False),
    ):
        colab.set_up_session(drive=False)
        assert "GPU: Tesla T4, 15 GB." in capsys.readouterr().out
        colab.set_up_session(drive=False)
        assert "Change runtime type" in capsys.readouterr().out


def test_off_colab_nothing_moves(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLAB_RELEASE_TAG", raising=False)
    importlib.import_module("torch")
    before = dict(os.environ)
    colab.set_up_session()
    assert (dict(os.environ), Path.cwd(), list(tmp_path.iterdir())) == (before, tmp_path, [])
    assert "Drive" not in capsys.readouterr().out
