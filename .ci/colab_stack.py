"""Make .venv-colab: Colab's kernel-side packages, laid over the environment that runs this.

Everything else, torch above all, is borrowed through a .pth file, so this takes seconds.
"""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
folder = Path(os.environ.get("OATLAB_COLAB_ENV", HERE.parent / ".venv-colab")).resolve()
python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

venv.create(folder, clear=True, symlinks=os.name != "nt")
where = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
packages = Path(subprocess.check_output(where, text=True).strip())
(packages / "borrowed.pth").write_text(sysconfig.get_path("purelib") + "\n", encoding="utf-8")
install = ["install", "--quiet", "--no-warn-conflicts", "-r", HERE / "colab-kernel.txt"]
subprocess.run([sys.executable, "-m", "pip", "--python", python, *install], check=True)
