"""The character that each class of a recogniser stands for."""

import os
from collections.abc import Sequence
from pathlib import Path

from ...framework import Error
from ..models import Model, read_lines

Keys = str | os.PathLike[str] | Sequence[str]

_ADVICE = "pass the list that the model was trained with as --keys (keys= in Python)"


def characters_of(model: Model, keys: Keys | None, classes: int) -> list[str]:
    """A text for each class. CTC's blank comes first, and most models have a space after the listed ones."""
    origin, listed = _listed(model, keys)
    # Empty lines are slips, unless the list fits only with them.
    for entries in ([entry for entry in listed if entry], listed):
        if len(entries) + 2 == classes:
            return ["", *entries, " "]
    if len(listed) + 1 == classes and not model.config.section("PostProcess").flag("use_space_char", False):
        return ["", *listed]
    raise Error(
        f"{origin}: this list of {len(listed):,} characters does not fit {model.name}, whose {classes:,} classes are "
        f"a blank, {classes - 2:,} characters and a space; {_ADVICE}"
    )


def _listed(model: Model, keys: Keys | None) -> tuple[str, list[str]]:
    """Where the list comes from, and the list."""
    if isinstance(keys, str | os.PathLike):
        return os.fspath(keys), read_lines(Path(keys))
    if keys is not None:
        if not isinstance(keys, Sequence) or not all(isinstance(key, str) for key in keys):
            raise Error("keys is neither the path of a dictionary file nor a list of characters")
        return "keys", list(keys)
    post = model.config.section("PostProcess")
    if "character_dict" in post:
        return f"{post.where}: character_dict", post.texts("character_dict")
    files = model.files_like("*dict*.txt", "*keys*.txt")
    if len(files) != 1:
        found = f"several dictionaries, {[file.name for file in files]}" if files else "no *dict*.txt or *keys*.txt"
        raise model.error(f"no inference.yml lists the characters, and the folder has {found}; {_ADVICE}")
    return str(files[0]), read_lines(files[0])
