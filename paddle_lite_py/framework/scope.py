"""Named variables, in scopes that nest."""

from __future__ import annotations

from typing import Any

from .errors import Error
from .tensor import LoDTensor


class Variable:
    """A named place for a LoDTensor, a list of them, or an operator's private state."""

    __slots__ = ("_value", "name")

    def __init__(self, name: str) -> None:
        self.name = name
        self._value: Any = None

    def get_tensor(self) -> LoDTensor:
        return self._get(LoDTensor)

    def get_lod_tensor_array(self) -> list[LoDTensor]:
        return self._get(list)

    def _get(self, kind: type) -> Any:
        if self._value is None:
            self._value = kind()
        elif not isinstance(self._value, kind):
            raise Error(f"variable {self.name!r} holds a {type(self._value).__name__}, not a {kind.__name__}")
        return self._value

    def __repr__(self) -> str:
        return f"<Variable {self.name}: {self._value!r}>"


class Scope:
    """Variables by name. A name that is not here is looked for in the parent."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self._vars: dict[str, Variable] = {}

    def new_scope(self) -> Scope:
        return Scope(self)

    def var(self, name: str) -> Variable:
        """This scope's own variable of that name, created if need be."""
        variable = self._vars.get(name)
        if variable is None:
            variable = self._vars[name] = Variable(name)
        return variable

    def find_var(self, name: str) -> Variable | None:
        """The variable of that name here or in the nearest ancestor that has it."""
        scope: Scope | None = self
        while scope is not None:
            variable = scope._vars.get(name)
            if variable is not None:
                return variable
            scope = scope.parent
        return None

    def local_var_names(self) -> list[str]:
        return list(self._vars)

    def erase(self, names: list[str]) -> None:
        for name in names:
            self._vars.pop(name, None)

    def __repr__(self) -> str:
        return f"<Scope: {len(self._vars)} variables{', nested' if self.parent else ''}>"
