"""A stand-in for a Colab session: notebook 6 in Chromium, a disk of its own, and a mock Drive."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
from playwright.sync_api import Error as PlaywrightError

from browser.jupyter_driver import Notebook, wait_until, write_json
from browser.panel_driver import press

# As on Colab, mounting again does nothing, and "No thanks" in the dialog raises.
MOCK_DRIVE = """
import os
from pathlib import Path

def mount(mountpoint):
    assert Path(mountpoint).parent == Path(os.environ["MOCK_SESSION"]), mountpoint
    if not os.path.isdir(os.environ["MOCK_DRIVE"]):
        raise Exception("credential propagation was unsuccessful")
    if not os.path.isdir(mountpoint):
        os.mkdir(mountpoint)
        Path(mountpoint, "MyDrive").symlink_to(os.environ["MOCK_DRIVE"])
"""


def colab_environment(home, drive):
    """The variables of a new session in `home`. Without the folder `drive`, Drive is refused."""
    for name in ("content", "tmp", "mock/google/colab"):
        (home / name).mkdir(parents=True)
    (home / "mock/google/colab/__init__.py").touch()
    (home / "mock/google/colab/drive.py").write_text(MOCK_DRIVE, encoding="utf-8")
    ours = ("OATLAB_DATA", "OATLAB_CACHE", "XDG_", "JUPYTER", "IPYTHON")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
        "COLAB_RELEASE_TAG": "mock",
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "PYTHONPATH": str(home / "mock"),
        "MOCK_SESSION": str((home / "content").resolve()),
        "MOCK_DRIVE": str(drive),
    }


def installed(python):
    """The version of every package that `python` has."""
    code = "import importlib.metadata as m, json; print(json.dumps({d.name: d.version for d in "
    code += "reversed(list(m.distributions()))}))"
    return json.loads(subprocess.check_output([python, "-I", "-c", code]))


@contextlib.contextmanager
def session(browser, python, handout, home, drive):
    """Open `handout`, alone in an empty folder. It ends as Colab's do: killed, its disk gone."""
    token = secrets.token_hex(16)
    environment = colab_environment(home, drive) | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_PATH": str(home / "path"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
    }
    argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec = {"argv": argv, "display_name": "Python 3", "language": "python"}
    write_json(home / "path/kernels/python3/kernel.json", spec)
    path = Path(shutil.copy(handout, home / "content"))
    command = [python, "-m", "notebook", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command.append(f"--port={_free_port()}")  # It tries others if this one is taken meanwhile.
    with (home / "server.log").open("wb") as log:
        server = psutil.Popen(
            command,
            cwd=path.parent,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )

    def address():
        assert server.poll() is None, (home / "server.log").read_text(encoding="utf-8")
        for file in (home / "runtime").glob("nbserver-*.json"):
            with contextlib.suppress(ValueError):  # It may be half written.
                return json.loads(file.read_text(encoding="utf-8"))["url"]

    page = browser.new_page(viewport={"width": 1280, "height": 1000})
    try:
        page.set_default_timeout(120_000)
        url = wait_until(address, "the notebook server", 120)
        page.goto(f"{url}notebooks/{path.name}?token={token}")
        notebook = ClassicNotebook(page, path)
        notebook.wait_idle()
        yield notebook
    finally:
        if server.poll() is None:
            doomed = [server, *server.children(recursive=True)]
            for process in doomed:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            server.wait()
        page.close()
        shutil.rmtree(home, ignore_errors=True)


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class ClassicNotebook(Notebook):
    """The parts of `Notebook` that differ in notebook 6."""

    def run_all(self):
        self.page.get_by_role("link", name="Cell", exact=True).click()
        self.page.locator("#run_all_cells").click()

    def wait_idle(self):
        # The widgets' extension loads after the kernel connects.
        self.page.wait_for_function(
            """() => { const kernel = window.Jupyter?.notebook?.kernel
                       return kernel?.info_reply.status === 'ok' && !Jupyter.notebook.kernel_busy
                         && kernel.widget_manager }"""
        )

    def running(self):
        return self.page.locator(".cell.running").count() > 0

    def wait_finished(self, timeout=120):
        self.page.wait_for_function(
            "() => !document.querySelector('.cell.running')", timeout=1000 * timeout, polling=200
        )
        assert not self.errors(), self.errors()

    def cells(self):
        return self.page.evaluate(
            "Jupyter.notebook.toJSON().cells.map(c => ({ ...c, source: c.source.slice(0, 9999) }))"
        )

    def cell(self, index):
        return self.page.locator("#notebook .cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".output").first

    def drag_running_panel(self, fraction):
        """Pause, drag α and resume. None if there is no panel, or it ends too soon."""
        panel = self.page.locator(".oatlab-panel").first
        if not (panel.count() and self.slider("α", panel).count()):
            return None
        self.page.set_default_timeout(3000)
        try:
            press(self, "Pause")
            alpha = self.drag("α", fraction, panel)
            self.page.wait_for_timeout(500)  # for the end of the drag to arrive
            press(self, "Resume")
            return alpha
        except PlaywrightError:
            return None
        finally:
            self.page.set_default_timeout(120_000)

    def photograph(self, folder):
        for index, cell in enumerate(self.page.locator("#notebook .cell").all()):
            cell.screenshot(path=folder / f"{index:02}.png")
