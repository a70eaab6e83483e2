"""Find a model's prepared program in the cache, or prepare it and put it there."""

import os
from typing import Any

from ... import ops
from ...formats.loader import ModelPath, assemble
from ...framework import Error, Program, ProgramDesc, Scope
from ...framework.access import array_of, held_by, lod_of, tensor_of
from ...framework.phases import split_init
from ..executor import check_operators
from ..settings import Settings
from ..source import PreparedProgram, Source, ends_of, names_from_scope
from . import keys
from .encoding import Unstorable
from .entry import Entry, warn_not_cached


class Cached:
    """`stored` names the weights that are mapped from `entry`. Without an entry the program is an ordinary one."""

    def __init__(self, program: Program, entry: Entry | None = None, stored: frozenset[str] = frozenset()) -> None:
        self.program, self.entry, self.stored = program, entry, stored


def cached_program(source: Source, settings: Settings) -> Cached:
    return _Search(source, settings).find()


class _Search:
    def __init__(self, source: Source, settings: Settings) -> None:
        assert settings.cache_dir is not None
        self._source, self._folder = source, settings.cache_dir
        self._circumstances = [*keys.circumstances(settings), source.optimize]
        self._loaded: Program | None = None

    def find(self) -> Cached:
        try:
            return self._by_files() or self._by_result()
        except (OSError, Unstorable) as reason:
            # A fault of the model comes first.
            program = self._program()
            warn_not_cached(self._folder, reason)
            return Cached(program)

    def _by_files(self) -> Cached | None:
        """Keyed by the model's files, so that a warm start neither parses nor optimizes them."""
        content = self._digest_of_files()
        if content is None:
            return None
        entry = self._entry("files", content)
        if (contents := entry.read_program()) is None:
            with entry.writing():
                if (contents := entry.read_program()) is None:
                    # The second digest shows that what was loaded is what the key stands for.
                    if _has_users_operators(self._program().origin_program) or self._digest_of_files() != content:
                        return None
                    entry.write_program(self._contents())
                    contents = entry.read_program()
        if contents is None or any(map(ops._is_users, contents["types"])):
            return None
        return _opened(entry, contents, None)

    def _by_result(self) -> Cached:
        """Keyed by the optimized program, which is all that tells what a Program or a user's operator has become."""
        program, prepared = self._program(), self._contents()
        entry = self._entry("result", keys.digest(prepared))
        if (contents := entry.read_program()) is None:
            with entry.writing():
                if (contents := entry.read_program()) is None:
                    entry.write_program(prepared)
                    contents = entry.read_program()
        if contents is None:
            return Cached(program)
        # A program written by hand may read variables that it does not declare, and that its owner may set at any time.
        others = names_from_scope(contents["program"]).difference(name for name, _, _ in contents["weights"])
        needs_scope = any(held_by(program.scope.find_var(name)) is not None for name in others)
        return _opened(entry, contents, program.scope if needs_scope else None)

    def _program(self) -> Program:
        if self._loaded is None:
            self._loaded = self._source.program()
        return self._loaded

    def _digest_of_files(self) -> str | None:
        """None where only loading can tell which files count, or what is wrong with them."""
        if not isinstance(self._source.model, ModelPath):
            return None
        try:
            paths = self._source.model.files()
            return keys.digest_of_files(paths) if paths else None
        except (OSError, Error):
            return None

    def _entry(self, method: str, content: str) -> Entry:
        model, variant = self._source.model, [method, self._circumstances, self._source.inputs, self._source.outputs]
        # Links are not followed: one that is pointed at each new version of a model is one place.
        place = [os.path.abspath(path) for path in model.given()] if isinstance(model, ModelPath) else content
        return Entry(self._folder, keys.digest(content, variant, keys.build()), keys.digest(place, variant))

    def _contents(self) -> dict[str, Any]:
        program = self._program()
        origin = program.origin_program
        check_operators(origin)
        split_init(origin)
        desc = program.optimize_program if self._source.optimize else origin
        weights = []
        for name in sorted({var.name for block in desc.blocks for var in block.vars if var.persistable}):
            held = held_by(program.scope.find_var(name))
            if (array := array_of(held)) is not None:
                weights.append([name, array, lod_of(held)])
        types = sorted(_types_in(origin) | _types_in(desc))
        ends = ends_of(origin) if self._source.optimize else None
        return {"program": desc, "ends": ends, "weights": weights, "types": types}


def _opened(entry: Entry, contents: dict[str, Any], outer_scope: Scope | None) -> Cached:
    weights = {name: tensor_of(array, lod) for name, array, lod in contents["weights"]}
    program = assemble(contents["program"], weights)
    program.scope.parent = outer_scope
    if contents["ends"] is not None:
        program = PreparedProgram(contents["ends"], contents["program"], program.scope)
    return Cached(program, entry, frozenset(weights))


def _types_in(program: ProgramDesc) -> set[str]:
    return {op.type for block in program.blocks for op in block.ops}


def _has_users_operators(program: ProgramDesc) -> bool:
    return any(map(ops._is_users, _types_in(program)))
