import pytest
from classroom import SEED, write_master

from oatlab.cli import main
from oatlab.course.marking import marking_scheme


@pytest.fixture(scope="session")
def tiny_master(tmp_path_factory):
    return write_master(tmp_path_factory.mktemp("master"))


@pytest.fixture(scope="session")
def tiny_scheme(tiny_master):
    return marking_scheme(tiny_master, SEED)


@pytest.fixture
def grade(tiny_master, tmp_path, capsys):
    """Runs `oatlab grade` from tmp_path/in to tmp_path/out, and returns all that it said."""

    def run(*flags, status=0, seed=SEED, source="in"):
        places = [tiny_master.path, tmp_path / source, "--out", tmp_path / "out"]
        flags += ("--course-seed", seed) if seed is not None else ()
        code = main(list(map(str, ["grade", *places, *flags])))
        said = "".join(capsys.readouterr())
        assert code == status, said
        return said

    return run
