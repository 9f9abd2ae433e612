#!/usr/bin/env python3
"""Fails if source files of one crate import each other in a circle.

A file imports another if it names an item that the other defines, through any re-exports. A module's root file
(`mod.rs`, `lib.rs`, `main.rs`) may use the files below it while they use it, as they are parts of it.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ModulePath = tuple[str, ...]

USE = re.compile(r"^\s*(?:pub(?:\([^)]*\))? )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")
ROOT_FILES = ("mod.rs", "lib.rs", "main.rs")


def code_of(file: Path) -> str:
    """The file without its comments and its tests."""
    code = file.read_text().split("#[cfg(test)]\nmod tests {")[0]
    return re.sub(r"^\s*//.*$", "", code, flags=re.MULTILINE)


def flattened(tree: str) -> Iterator[ModulePath]:
    """Each path of a `use` tree such as `a::{b, c::{d, e}}`."""
    prefixes: list[ModulePath] = [()]
    path: ModulePath = ()
    for token in [*re.findall(r"\w+|[{},]", re.sub(r"\s+as\s+\w+", "", tree)), ","]:
        if token == "{":
            prefixes.append(prefixes[-1] + path)
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            if token == "}":
                prefixes.pop()
        path = () if token in "{,}" else (*path, token)


class Crate:
    """The modules of one crate, by their paths."""

    def __init__(self, source: Path) -> None:
        self.files: dict[ModulePath, Path] = {}
        for file in source.rglob("*.rs"):
            parts = file.relative_to(source).with_suffix("").parts
            if "tests" not in parts:
                self.files[parts[:-1] if file.name in ROOT_FILES else parts] = file
        self.code = {module: code_of(file) for module, file in self.files.items()}
        self.uses = {
            module: [path for tree in USE.findall(code) for path in flattened(tree)]
            for module, code in self.code.items()
        }

    def defining_module(self, module: ModulePath, path: ModulePath) -> ModulePath | None:
        """The module that defines what `module` calls `path`. None if that is in another crate."""
        if path[0] not in ("crate", "super", "self") and (*module, path[0]) not in self.files:
            return None
        for name in path:
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif (*module, name) in self.files:
                module = (*module, name)
            elif name != "self":
                # A macro is exported by a `use` of its bare name in the file that defines it.
                export = next((use for use in self.uses[module] if use[-1] == name and len(use) > 1), None)
                return self.defining_module(module, export) if export and export != path else module
        return module

    def imports(self, module: ModulePath) -> set[ModulePath]:
        """The modules that `module` imports, but for those below it."""
        inline = [tuple(path.split("::")) for path in INLINE_PATH.findall(USE.sub("", self.code[module]))]
        found = (self.defining_module(module, path) for path in [*self.uses[module], *inline])
        return {other for other in found if other is not None and other[: len(module)] != module}


def main() -> int:
    circles = 0
    for source in sorted((Path(__file__).parent.parent / "crates").glob("*/src")):
        crate = Crate(source)
        graph = {module: crate.imports(module) for module in sorted(crate.files)}
        while True:
            try:
                TopologicalSorter(graph).prepare()
                break
            except CycleError as error:
                circle: list[ModulePath] = error.args[1][::-1]
                files = (str(crate.files[module].relative_to(source)) for module in circle)
                print(f"{source.parent.name}: {' imports '.join(files)}")
                circles += 1
                # With this link cut, the search goes on to the next circle.
                graph[circle[0]].remove(circle[1])
    return min(circles, 1)


if __name__ == "__main__":
    sys.exit(main())
