"""Picking out of a notebook only the statements that one function needs.

So marking repeats no training, and the order of the cells does not matter.
"""

import ast
import functools
import re
import symtable
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

# Magics that only time or silence the Python in them.
_WRAPPER = re.compile(r"^%%(time|timeit|capture|prun)\b.*|(?<![^\s=])%time +", re.M)
# Methods that fill or change a list, dict, set, array or tensor in place.
_MUTATOR = re.compile(
    r"append|extend|insert|update|add|setdefault|sort|reverse|remove|pop|fill|.*_"
)


@dataclass(frozen=True)
class Statement:
    code: str
    binds: frozenset[str]
    reads: frozenset[str]
    changes: frozenset[str]  # in place
    is_stub: bool  # a function that still begins with `raise NotImplementedError`
    is_function: bool = False
    is_loop: bool = False


@functools.lru_cache(maxsize=4096)  # A class shares most of its cells.
def statements(cell: str) -> list[Statement]:
    """A cell's statements, with % and ! lines as IPython's calls. May raise SyntaxError."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            try:
                tree = ast.parse(cell)
            except SyntaxError:
                from IPython.core.inputtransformer2 import TransformerManager

                tree = ast.parse(TransformerManager().transform_cell(_WRAPPER.sub("", cell)))
            return [_statement(node) for node in tree.body]
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from error


def needed(names: Iterable[str], notebook: list[Statement]) -> list[Statement]:
    """The statements that define `names`, each after those that it relies on.

    A function sees the last definition of a name, and any other statement the one before it. But
    neither a stub nor a loop's variable, as in `for attack in ...`, displaces a written function.
    """
    chosen: list[int] = []
    seen: set[int] = set()
    looked_up: list[int] = []  # when a function is called, which is after all has run
    # `np.sort(x)` and `torch.add(a, b)` change no module.
    modules = {name for each in notebook if each.code.startswith("import ") for name in each.binds}

    def include(index: int) -> None:
        if index not in seen:
            seen.add(index)
            for name in sorted(notebook[index].reads):
                define(name, None if notebook[index].is_function else index)
            chosen.append(index)

    def define(name: str, reader: int | None) -> None:
        binders = [
            index
            for index, statement in enumerate(notebook)
            if name in statement.binds or (name in statement.changes and name not in modules)
        ]
        written = [index for index in binders if not notebook[index].is_stub and index != reader]
        if any(notebook[index].is_function for index in written):
            written = [index for index in written if not notebook[index].is_loop]
        earlier = [index for index in written if reader is not None and index < reader]
        for index in (earlier or written or binders)[-1:] if binders else _star_imports(notebook):
            include(index)
            if reader is None:
                looked_up.append(index)

    for name in names:
        define(name, None)
    for index in dict.fromkeys(looked_up):  # An older value of its name may have been run since.
        since = chosen[chosen.index(index) + 1 :]
        if any(other < index and notebook[other].binds & notebook[index].binds for other in since):
            chosen.append(index)
    return [notebook[index] for index in chosen]


def _star_imports(notebook: list[Statement]) -> list[int]:
    return [index for index, statement in enumerate(notebook) if "*" in statement.binds]


def _statement(node: ast.stmt) -> Statement:
    code = ast.unparse(node)
    top = symtable.symtable(code, "<cell>", "exec")
    binds = {each.get_name() for each in top.get_symbols() if each.is_local()}
    reads = _globals_read(top)
    if isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
        binds.add("*")
    changes = frozenset(_changed_in_place(node))
    # Since Python 3.12 a comprehension's variables are listed with the enclosing scope's.
    for inner in ast.walk(node):
        if isinstance(inner, ast.comprehension) and not isinstance(node, ast.FunctionDef):
            binds -= {name.id for name in ast.walk(inner.target) if isinstance(name, ast.Name)}
    body = node.body if isinstance(node, ast.FunctionDef) else []
    is_stub = any(ast.unparse(line) == "raise NotImplementedError" for line in body[:2])
    is_loop = isinstance(node, ast.For)
    return Statement(code, frozenset(binds), changes | reads, changes, is_stub, bool(body), is_loop)


def _changed_in_place(node: ast.AST) -> Iterator[str]:
    """`total += 1`, `table[key] = value` and `items.append(x)` build on an earlier definition."""
    target: ast.expr | None = None
    match node:
        case ast.FunctionDef() | ast.ClassDef() | ast.Lambda():
            return
        case ast.AugAssign():
            target = node.target
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            target = node
        case ast.Expr(ast.Call(ast.Attribute(owner, method))) if _MUTATOR.fullmatch(method):
            target = owner
    while isinstance(target, ast.Subscript | ast.Attribute):
        target = target.value
    if isinstance(target, ast.Name):
        yield target.id
    for child in ast.iter_child_nodes(node):
        yield from _changed_in_place(child)


def _globals_read(table: symtable.SymbolTable) -> set[str]:
    symbols = table.get_symbols()
    names = {each.get_name() for each in symbols if each.is_referenced() and each.is_global()}
    return names.union(*map(_globals_read, table.get_children()))
