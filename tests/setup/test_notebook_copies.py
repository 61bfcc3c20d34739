import pytest

from oatlab.cli import main
from oatlab.cli.lab import TOUR, copy_notebooks, notebook_folder


def test_a_second_copy_restores_what_is_missing_and_keeps_edits(tmp_path, capsys):
    copy_notebooks(tmp_path)
    assert (tmp_path / "primer.ipynb").exists()
    (tmp_path / TOUR).write_text("my work", encoding="utf-8")
    copy_notebooks(tmp_path)
    assert (tmp_path / TOUR).read_text(encoding="utf-8") == "my work"
    assert f"Kept your edited {TOUR}" in capsys.readouterr().out
    (tmp_path / TOUR).unlink()
    copy_notebooks(tmp_path)
    assert (tmp_path / TOUR).read_bytes() == (notebook_folder() / TOUR).read_bytes()


@pytest.mark.parametrize("folder", ["file", "file/inside"])
def test_a_file_in_the_way_is_one_message(tmp_path, capsys, folder):
    (tmp_path / "file").touch()
    assert main(["lab", str(tmp_path / folder)]) == 2
    assert str(tmp_path.resolve() / "file") in capsys.readouterr().err
