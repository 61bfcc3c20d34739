import os
import subprocess
import sys
from pathlib import Path

import pytest

from oatlab.cli import doctor as checks

ROOT = Path(__file__).resolve().parents[2]


def doctor(*python_flags, **environment):
    command = [sys.executable, *python_flags, "-m", "oatlab", "doctor"]
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.slow  # a process for each check
def test_a_complete_install_is_ready_even_with_no_data(tmp_path):
    result = doctor(OATLAB_DATA=tmp_path, OATLAB_CACHE=tmp_path / "cache")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "A training step: works" in result.stdout
    assert "note cifar10: absent" in result.stdout


def test_it_runs_with_torch_broken_and_names_the_cure(tmp_path):
    faults = {"torch": "DLL load failed while importing _C", "seaborn": "x", "jupyterlab": "y"}
    for name, fault in faults.items():
        (tmp_path / f"{name}.py").write_text(f"raise ImportError({fault!r})", encoding="utf-8")
    result = doctor(PYTHONPATH=tmp_path)
    assert result.returncode == 1
    assert "Visual C++ Redistributable" in result.stdout
    assert "--force-reinstall matplotlib seaborn" in result.stdout
    assert "Traceback" not in result.stdout + result.stderr


@pytest.mark.parametrize(
    ("code", "detail", "cure"),
    [
        ("raise RuntimeError('Numpy is not available')", "Numpy is not", '"numpy<2"'),
        ("raise RuntimeError('operator torchvision::nms does not exist')", "nms", "different"),
        ("import os; os._exit(139)", "crashed with status 139", "the usual"),
    ],
)
def test_known_faults_get_a_specific_cure(code, detail, cure):
    finding = checks.run_check("PyTorch", code, "the usual")
    assert (finding.state, detail in finding.detail, cure in finding.cure) == ("FAIL", True, True)


def test_a_mistyped_data_folder_and_an_unwritable_cache_are_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("OATLAB_DATA", str(tmp_path / "dtaa"))
    monkeypatch.setenv("OATLAB_CACHE", str(tmp_path / "file/cache"))
    cache, data = checks._data()
    assert (cache.state, "OATLAB_CACHE" in cache.cure) == ("FAIL", True)
    assert (data.state, "dtaa" in data.detail) == ("FAIL", True)


@pytest.mark.skipif(os.name == "nt", reason="the stand-in driver is a shell script")
@pytest.mark.parametrize(("capability", "build"), [("6.1", "cu126"), ("8.6", "auto")])
def test_an_unused_card_gets_a_cure_that_replaces_torch(tmp_path, monkeypatch, capability, build):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {capability}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (finding,) = checks._unused_card()
    assert f"--torch-backend={build} --reinstall-package torch" in finding.cure
