"""Ways of turning table rows into recipes."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

import paddle

from ..draw import Draw

Recipe = Callable[[Draw], Any]


def named(*recipes: Recipe) -> dict[str, Recipe]:
    return {recipe.__name__: recipe for recipe in recipes}


def for_each(names: str | Iterable[str], recipe: Callable[..., Any], *arguments: Any) -> dict[str, Recipe]:
    """`recipe(function, *arguments, draw)` for each function of paddle or paddle.nn.functional that is named."""

    def run(name: str, d: Draw) -> Any:
        home = paddle if hasattr(paddle, name.split(".")[0]) else paddle.nn.functional
        return recipe(reduce(getattr, name.split("."), home), *arguments, d)

    return {name: partial(run, name) for name in (names.split() if isinstance(names, str) else names)}


def on_input(
    dtypes: tuple[str, ...], ranks: tuple[int, int], rows: dict[str, Callable[..., Any]], empty: float = 0.0
) -> dict[str, Recipe]:
    """Each row is called as `row(draw, x, shape)` with a drawn input."""

    def run(row: Callable[..., Any], d: Draw) -> Any:
        shape = d.shape(*ranks, empty=empty)
        return row(d, d.x(shape, d.pick(*dtypes)), shape)

    return {name: partial(run, row) for name, row in rows.items()}


def resized(shape: list[int], axis: int, size: int) -> list[int]:
    return [size if each == axis % len(shape) else old for each, old in enumerate(shape)]
