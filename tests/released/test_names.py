"""A program or a command that was written for release 0.1.0 still runs. Additions are welcome."""

import inspect
import re
from importlib import import_module

import pytest

import oatlab
from released import listing
from released.examples import EXAMPLES, example
from released.inputs import HERE

pytestmark = pytest.mark.filterwarnings("ignore::oatlab.messages.OatlabWarning")  # of tiny runs

ROOT = HERE.parents[1]
NAMES, COMMANDS, CHOICES = map(listing.sections, ("names.txt", "commands.txt", "choices.txt"))
MODULES = "attacks data evaluation experiments models objectives theory tuning views"
Parameter = inspect.Parameter
BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
ANY_NUMBER = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def broken_calls(released, function):
    """How a call that suited the arguments `released`, such as "(a, b=1)", could now go wrong."""
    was = inspect.signature(eval(f"lambda {released[1:-1]}: None")).parameters
    now = inspect.signature(function).parameters
    positional = [it for it in now.values() if it.kind in BY_POSITION]
    matched = set()
    for place, old in enumerate(was.values()):
        if old.kind in ANY_NUMBER:
            if old.kind not in [it.kind for it in now.values()]:
                yield f"no longer takes {old}"
            continue
        at_place = positional[place] if place < len(positional) else None
        new = at_place if old.kind is Parameter.POSITIONAL_ONLY else now.get(old.name)
        if new is None:
            yield f"{old.name} is gone"
            continue
        matched.add(new.name)
        if old.kind in BY_POSITION and new is not at_place:
            yield f"{old.name} is no longer at position {place + 1}"
        if old.kind in BY_NAME and new.kind not in BY_NAME:
            yield f"{old.name} can no longer be given by name"
        if old.default is not old.empty and new.default is new.empty:
            yield f"{old.name} has lost its default"
        elif old.default not in (old.empty, ...) and new.default != old.default:
            yield f"the default of {old.name} was {old.default!r} and is {new.default!r}"
    for new in now.values():
        if new.name not in matched and new.default is new.empty and new.kind not in ANY_NUMBER:
            yield f"{new.name} is new and has no default"


@pytest.mark.parametrize(
    ("function", "compatible"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a=0, b=1, c=2, d=3, *, e=4, **more: 0, True),
        (lambda x, b=1, *, c=2: 0, False),
        (lambda a, new=0, b=1, *, c=2: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, /, b=1, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, b=1, *, c=3: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_only_compatible_changes_of_arguments_pass(function, compatible):
    assert (not list(broken_calls("(a, b=1, *, c=2)", function))) == compatible


@pytest.mark.parametrize("section", NAMES)
def test_names_and_arguments(section):
    if "otter" in section:
        pytest.importorskip("otter")
    faults = []
    for line in NAMES[section]:
        name, arguments = re.fullmatch(r"(\w+)(.*)", line).groups()
        try:
            if section in EXAMPLES:
                thing = getattr(example(section), name)
            else:
                thing = listing.imported(section, name)
        except (AttributeError, ImportError) as error:
            faults.append(f"{name}: {error}")
        else:
            if arguments:
                faults += [f"{name}: {fault}" for fault in broken_calls(arguments, thing)]
    assert not faults


@pytest.mark.parametrize("module", MODULES.split())
def test_importing_oatlab_is_enough_to_reach(module, monkeypatch):
    wanted = import_module(f"oatlab.{module}")
    monkeypatch.delitem(vars(oatlab), module, raising=False)  # as before anything had imported it
    assert getattr(oatlab, module) is wanted


def test_a_difference_unpacks():
    from oatlab.experiments.comparison import paired_difference

    mean, low, high = paired_difference([0.5, 0.7], [0.4, 0.4])
    half = 12.7062 * 0.1  # Student's t with one degree of freedom, times the standard error
    assert (mean, low, high) == pytest.approx((0.2, 0.2 - half, 0.2 + half), abs=1e-5)


@pytest.mark.parametrize("command", COMMANDS)
def test_flags(command):
    now = listing.arguments(listing.parser_of(command, ROOT))
    for line in COMMANDS[command]:
        name, facts = line.split(": ", 1)
        assert name in now
        was, found = set(facts.split("; ")), set(now.pop(name))
        assert was - {"required"} <= found, name
        assert "required" in was or "required" not in found, name
    assert not [name for name, facts in now.items() if "required" in facts]


def test_studies(monkeypatch):
    monkeypatch.setenv("COLUMNS", "10000")  # so that no name is broken at its hyphen
    offered = re.findall(r"[\w-]+", listing.parser_of("python -m studies", ROOT).format_help())
    assert set(CHOICES["studies"]) <= set(offered)
    assert (ROOT / "studies/claims.py").exists()


def test_data_sets_and_records():
    for name in CHOICES["data sets"]:
        assert oatlab.data.availability(name).present in (True, False)
    assert [oatlab.recorded(name).name for name in CHOICES["records"]] == CHOICES["records"]


def test_recipes_and_their_rows():
    for name, rows in (line.split(": ") for line in CHOICES["recipes"]):
        for scale in ("quick", "class", "colab", "paper"):
            plan = oatlab.experiments.recipe(name, scale)
            assert set(rows.split()) <= {row.name for row in plan.rows}


def test_settings():
    for name, choices in (line.split(": ") for line in CHOICES["settings"]):
        for choice in choices.split():
            assert getattr(oatlab.Config(**{name: choice}), name) == choice
