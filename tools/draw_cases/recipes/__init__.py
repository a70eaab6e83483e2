"""Recipes by family. Each takes a Draw, calls Paddle's API, and returns one tensor or several.

A recipe need not know what Paddle accepts: a refused draw is counted and left out. It does avoid what Paddle leaves
undefined or gets wrong, and says so.
"""

from . import composites, graphs, images, indexing, layers, maths, shapes

RECIPES = {
    f"{family.__name__.rpartition('.')[2]}.{name}": recipe
    for family in (maths, shapes, indexing, layers, images, composites, graphs)
    for name, recipe in family.RECIPES.items()
}
