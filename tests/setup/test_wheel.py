"""The kit as a wheel, installed and used far from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import urllib.request
import venv
import zipfile
from pathlib import Path

import nbformat
import psutil
import pytest
from browser.jupyter_driver import ROOT, server_url, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")  # A build leaves litter where it runs.
    for name in ("oatlab", "notebooks"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__*e__", ".*"))
    for name in ("pyproject.toml", "requirements.txt", "LICENSE", "README.md"):
        if (ROOT / name).exists():
            shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-n"], cwd=source, check=True)
    return next(source.glob("dist/*.whl"))


def install(package, folder):
    """A new environment, which borrows this one's dependencies but not its oatlab."""
    venv.create(folder, symlinks=os.name != "nt")
    packages = next(folder.glob("**/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    scripts = folder / ("Scripts" if os.name == "nt" else "bin")
    pip = [shutil.which("python", path=scripts), "-m", "pip", "install", "--no-build-isolation"]
    subprocess.run([*pip, "--no-index", "--no-deps", "-I", package], check=True)
    return shutil.which("oatlab", path=scripts)


@pytest.fixture(scope="module")
def oatlab_command(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("installed"))


@pytest.fixture(scope="module")
def command_from_git(wheel, tmp_path_factory):
    source = wheel.parents[1]
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    files = ["oatlab", "notebooks", "pyproject.toml", "requirements.txt", "LICENSE"]
    for command in (
        ["init", "-q"],
        ["add", *files],
        ["commit", "-q", "--no-gpg-sign", "-m", "Kit"],
    ):
        subprocess.run([*git, *command], check=True)
    return install(f"git+{source.as_uri()}", tmp_path_factory.mktemp("from-git"))


@pytest.mark.parametrize("command", ["oatlab_command", "command_from_git"])
def test_the_installed_kit_runs_its_own_copy_of_the_tour(request, command, tmp_path):
    scripts = Path(request.getfixturevalue(command)).parent
    tour = nbformat.read(scripts.parent / "share/oatlab/notebooks/00_tour.ipynb", as_version=4)
    code = "\n".join(cell.source for cell in tour.cells if cell.cell_type == "code")
    code = re.sub(r"steps=\d{3,}", "steps=20", code)  # tests/notebooks runs it at full length
    script = tmp_path / "tour.py"
    script.write_text(f"{code}\nprint(run.finished, oatlab.__file__)", encoding="utf-8")
    python = shutil.which("python", path=scripts)
    said = subprocess.check_output([python, "-I", "-X", "utf8", script], cwd=tmp_path).decode()
    assert said.splitlines()[-1].startswith(f"True {scripts.parent}")


def test_the_wheel_holds_every_file_of_the_package_and_every_notebook(wheel):
    source = wheel.parents[1]
    with zipfile.ZipFile(wheel) as archive:
        held = {name.rpartition("share/oatlab/")[2] for name in archive.namelist()}
    files = [*source.glob("oatlab/**/*.*"), *source.glob("notebooks/*.ipynb")]
    wanted = {path.relative_to(source).as_posix() for path in files if path.suffix != ".pyc"}
    assert "notebooks/00_tour.ipynb" in wanted
    assert wanted <= held


def test_the_wheel_holds_no_master_and_so_no_solution(wheel):
    assert list(wheel.parents[1].glob("notebooks/assignments/*.ipynb"))
    with zipfile.ZipFile(wheel) as archive:
        notebooks = [name for name in archive.namelist() if name.endswith(".ipynb")]
        assert not [name for name in notebooks if b"# BEGIN SOLUTION" in archive.read(name)]
        assert not [name for name in archive.namelist() if "assignments/" in name]


def test_train_works_outside_the_checkout(oatlab_command, tmp_path):
    flags = ["--target=planted", "--method=standard", "--width=4", "--steps=2", "--out=run"]
    subprocess.run([oatlab_command, "train", *flags], cwd=tmp_path, check=True)
    assert "accuracy" in json.loads((tmp_path / "run/result.json").read_text(encoding="utf-8"))


def test_lab_copies_the_notebooks_opens_the_tour_and_keeps_a_relative_data_folder(
    oatlab_command, tmp_path
):
    environment = os.environ | {
        "OATLAB_DATA": "data",
        "JUPYTER_TOKEN": "for-this-test",
        "JUPYTER_RUNTIME_DIR": str(tmp_path / "runtime"),
        "JUPYTER_CONFIG_DIR": str(tmp_path / "config"),
        "JUPYTERLAB_DIR": str(Path(sys.prefix, "share/jupyter/lab")),  # borrowed too
    }
    flags = ["--port", "0", "--ip", "127.0.0.1", "--no-browser", "--allow-root"]
    server = subprocess.Popen(
        [oatlab_command, "lab", *flags, "my notebooks"], cwd=tmp_path, env=environment
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Authorization", "token for-this-test")]
    try:
        url = wait_until(lambda: server_url(tmp_path / "runtime"), "JupyterLab")
        assert opener.open(url).url.partition("?")[0].endswith("/lab/tree/00_tour.ipynb")
        assert json.load(opener.open(f"{url}api/contents/00_tour.ipynb"))["type"] == "notebook"
        opener.open(f"{url}api/kernels", data=b"{}")
        children = wait_until(lambda: psutil.Process(server.pid).children(True), "a kernel")
        assert Path(children[-1].environ()["OATLAB_DATA"]) == tmp_path.resolve() / "data"
        opener.open(f"{url}api/shutdown", data=b"")
        server.wait(30)
    finally:
        server.kill()
    assert (tmp_path / "my notebooks/00_tour.ipynb").exists()
