"""Modules of version 0.1 that have moved, served under their old names. Nothing here is new."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "oatlab.course.results": "oatlab.course.pairs",
}


class MovedModules:
    """An import hook, so that a moved module is loaded only if its old name is asked for."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


sys.meta_path.append(MovedModules())  # type: ignore[arg-type]
