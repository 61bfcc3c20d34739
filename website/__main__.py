"""Build the site in build/site. No notebook is run: the pages show the saved outputs."""

import argparse
import sys
from importlib.util import find_spec

from website.build import ROOT, build

argparse.ArgumentParser(prog="python -m website", description=__doc__).parse_args()
if not all(map(find_spec, ("myst_nb", "furo", "sphinx_revealjs", "bs4"))):
    sys.exit('The site needs its tools. Install them with: python -m pip install -e ".[site]"')
site = ROOT / "build/site"
if problems := build(ROOT, site):
    sys.exit("\n".join(problems))
print(f"Open {(site / 'index.html').as_uri()}")
