"""Reading names.txt and commands.txt, and describing today's kit in their terms."""

import argparse
import ast
import inspect
import runpy
import sys
from unittest import mock

import nbformat

from released.inputs import HERE


def sections(file_name):
    """The lines under each [heading]."""
    found = {}
    for line in (HERE / file_name).read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            lines = found[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            lines.append(line)
    return found


def imported(module, name):
    exec(f"from {module} import {name}", names := {})
    return names[name]


def code_of(notebook):
    cells = nbformat.read(notebook, as_version=4).cells
    return "\n".join(cell.source for cell in cells if cell.cell_type == "code")


def names_used(code):
    """Each (module, name) of the kit that the code imports, or reaches through a module."""
    nodes, used, modules = list(ast.walk(ast.parse(code))), set(), {"oatlab": "oatlab"}

    def module_at(node):
        if isinstance(node, ast.Attribute) and (parent := module_at(node.value)):
            return use(parent, node.attr)
        return modules.get(node.id) if isinstance(node, ast.Name) else None

    def use(module, name):
        if inspect.ismodule(imported(module, name)):
            return f"{module}.{name}"
        used.add((module, name))

    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "oatlab":
            for alias in node.names:
                modules[alias.asname or alias.name] = use(node.module, alias.name)
    for node in nodes:
        module_at(node)
    return used


class Parsing(BaseException):
    """Stops a command when its parser is complete."""


def parser_of(command, root):
    """The parser of a command, such as "oatlab data list" or "python -m studies"."""

    def stop(parser, *_, **__):
        raise Parsing(parser)

    program, *words = command.split()
    subcommands = words if program == "oatlab" else []
    with (
        mock.patch.object(argparse.ArgumentParser, "parse_known_args", stop),
        mock.patch.object(sys, "argv", [program, *subcommands]),
        mock.patch.object(sys, "path", [str(root / "data_scripts"), *sys.path]),
        mock.patch.dict(sys.modules["warnings"].__dict__),  # The scripts restyle warnings.
    ):
        try:
            if program == "oatlab":
                imported("oatlab.cli", "main")(subcommands)
            elif words[0] == "-m":
                runpy.run_path(str(root / words[1] / "__main__.py"), run_name="__main__")
            else:
                runpy.run_path(str(root / words[0]), run_name="__main__")
        except Parsing as stopped:
            (parser,) = stopped.args
    for word in subcommands:
        parser = subparsers(parser)[word]
    return parser


def subparsers(parser):
    found = [it for it in parser._actions if isinstance(it, argparse._SubParsersAction)]
    return found[0].choices if found else {}


def arguments(parser):
    """For each flag, and each positional argument by its place, a list of facts about it."""
    ignored = argparse._HelpAction | argparse._SubParsersAction
    actions = [action for action in parser._actions if not isinstance(action, ignored)]
    positionals = [action for action in actions if not action.option_strings]
    found = {}
    for action in actions:
        facts = [
            {None: "one value", "?": "one value", 0: "no value"}.get(action.nargs, "several values")
        ]
        if action.required:
            facts.append("required")
        if isinstance(action, argparse._AppendAction):
            facts.append("may repeat")
        if action.default not in (None, False, [], argparse.SUPPRESS):
            facts.append(f"default {action.default}")
        facts += [f"takes {choice}" for choice in action.choices or ()]
        for name in action.option_strings or [f"argument {positionals.index(action) + 1}"]:
            found[name] = facts
    return found
