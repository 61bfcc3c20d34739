"""The docs' reference is whole, their example runs, and their links lead somewhere."""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

import oatlab
from studies import claims

ROOT = Path(__file__).parents[1]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "docs/*.md", "notebooks/*.ipynb")
    for path in sorted(ROOT.glob(pattern))
]
API = (ROOT / "docs/api.md").read_text(encoding="utf-8")


def reference():
    """The names that docs/api.md lists, by module."""
    listed = {}
    for first, names in re.findall(r"^\| (`[\w.]+` )?\| (`.*?) \|", API, re.M):
        module = first.strip("` ") or [*listed][-1]
        listed.setdefault(module, set()).update(re.findall(r"`(\w+)`", names))
    return listed


def test_every_name_in_the_reference_exists():
    for module, names in reference().items():
        assert all(hasattr(import_module(module), name) for name in names), module


def test_the_worked_example_of_a_new_method_runs(capsys):
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.S)[1]
    exec(code.replace("steps=300", "steps=3, val_size=0").replace("seeds=3", "seeds=1"), {})
    assert re.search(r"pairing \+ OAT .*\d+\.\d", capsys.readouterr().out)


@pytest.mark.parametrize("suffix", [".digits", ".txt"])  # the second could be a table of labels
def test_the_worked_example_of_a_new_format_reads_the_named_file(tmp_path, monkeypatch, suffix):
    page = (ROOT / "docs/data.md").read_text(encoding="utf-8").partition("### Adding a format")[2]
    reader = ModuleType("digits")
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1].replace(".digits", suffix), vars(reader))
    monkeypatch.setattr("oatlab.data.readers.READERS", (reader,))
    monkeypatch.setenv("OATLAB_CACHE", str(tmp_path / "cache"))
    for name, count in (("mine", 6), ("other", 4)):
        lines = [f"{'200 ' * 64}{row % 2}\n" for row in range(count)]
        (tmp_path / f"{name}{suffix}").write_text("".join(lines), encoding="utf-8")
    images = oatlab.load(tmp_path / f"mine{suffix}").train
    assert (images.labels.tolist(), images.images.unique().tolist()) == ([0, 1] * 3, [200])


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    path = ROOT / page
    for link in re.findall(r"\]\(([\w./-]+)[#)]", path.read_text(encoding="utf-8")):
        assert (path.parent / link).exists(), link


def test_the_tables_of_claims_are_those_of_the_records():
    page = claims.PAGE.read_text(encoding="utf-8")
    assert claims.filled(page) == page, "Run `python -m studies.claims`."
