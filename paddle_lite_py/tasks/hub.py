"""Models that are named by their Hugging Face repository."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ..framework import Error
from .extra import needs_extra

_NAME = re.compile(r"[A-Za-z0-9][\w-]*/\w[\w.-]*", re.ASCII)
_FILE_SUFFIXES = (".tar", ".gz", ".tgz", ".zip", ".pdmodel", ".json", ".nb")
# A repository may also hold the same weights for other frameworks.
_WANTED = ["*.json", "*.pdmodel", "*.pdiparams", "*.nb", "*.yml", "*.yaml", "*.txt"]


def is_repository(model: object) -> bool:
    """Whether `model` reads as owner/name, and not as a path, even a mistyped one."""
    if not isinstance(model, str) or not _NAME.fullmatch(model) or model.lower().endswith(_FILE_SUFFIXES):
        return False
    return not os.path.lexists(os.path.dirname(model))


def fetch(name: str, argument: str) -> Path:
    """The repository's folder in huggingface_hub's cache. `argument` says, for an error, what takes a folder."""
    with needs_extra():
        import huggingface_hub

    with suppress(OSError, ValueError):
        cached = Path(huggingface_hub.snapshot_download(name, allow_patterns=_WANTED, local_files_only=True))
        if _is_whole(cached):
            return cached
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=_WANTED))
    # Which exceptions it raises depends on its version, and on the HTTP library of that version.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise Error(
            f"{name} is no folder here, and cannot be fetched from Hugging Face. Download the files of "
            f"https://huggingface.co/{name} into a folder, and pass it as {argument}. "
            f"The cause: {type(error).__name__}: {reason}"
        ) from None


def _is_whole(folder: Path) -> bool:
    """An interrupted download leaves some of the files."""
    suffixes = {path.suffix for path in folder.iterdir()}
    has_program = any(folder.glob("*.pdmodel")) or (folder / "inference.json").exists()
    return has_program and ".pdiparams" in suffixes and not suffixes.isdisjoint((".yml", ".yaml"))
