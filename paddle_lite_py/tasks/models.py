"""A model with the settings that come with it, from a folder, an archive or a repository."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..formats import Loader, discovery
from ..formats.loader import opened
from ..framework import Error, Program
from ..framework.errors import naming
from . import hub
from .config import Config, read_config

ModelName = str | os.PathLike[str]

CONFIG_NAMES = ("inference.yml", "inference.yaml", "infer_cfg.yml", "infer_cfg.yaml", "deploy.yaml", "deploy.yml")
# The names that toolkits give an image, where a model has other inputs too.
_IMAGE_NAMES = ("image", "x")


@dataclass
class Model:
    """The program is this task's own copy, so it may be edited. `config` is empty if the folder has no YAML."""

    name: str
    program: Program
    config: Config
    folder: Path

    def error(self, problem: str) -> Error:
        return Error(f"{self.name}: {problem}")

    @property
    def image_input(self) -> str:
        names = self.program.origin_program.input_names
        images = names if len(names) == 1 else [name for name in names if name in _IMAGE_NAMES]
        if len(images) != 1 or len(self.declared_shape(images[0]) or range(4)) != 4:
            raise self.error(f"the model takes no image; its inputs are {names}")
        return images[0]

    @property
    def image_shape(self) -> tuple[int, ...]:
        """The channels, height and width that the model declares. A size that it leaves open is -1."""
        return self.declared_shape(self.image_input)[1:] or (-1, -1, -1)

    def declared_shape(self, name: str) -> tuple[int, ...]:
        """Empty if there is none."""
        var = self.program.origin_program.blocks[0].find_var(name)
        return (var and var.shape) or ()

    def files_like(self, *patterns: str) -> list[Path]:
        files = (self.folder / name for name in discovery.Folder(self.folder).names())
        return [file for file in files if any(Path(file.name.lower()).match(pattern) for pattern in patterns)]


@contextmanager
def open_model(name: ModelName, argument: str) -> Iterator[Model]:
    """An archive's folder lasts as long as the block. `argument` is what the user passed `name` as."""
    if not isinstance(name, str | os.PathLike):
        raise Error(f"{argument} is a {type(name).__name__}; expected a folder, an archive or a Hugging Face name")
    with opened(hub.fetch(str(name), argument) if hub.is_repository(name) else name, None) as path:
        program = Loader().load(path)
        with naming(path):
            folder = discovery.find_program(path)[0].path
        files = [folder / each for each in CONFIG_NAMES if os.path.lexists(folder / each)]
        config = read_config(files[0]) if files else Config(where=os.fspath(name))
        yield Model(os.fspath(name), program, config, folder)


def read_lines(path: Path) -> list[str]:
    """A list of characters or labels. Only a line feed or a return ends a line: any other separator may be an entry."""
    with naming(path):
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise Error(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
        if "\0" in text:
            raise Error("the file has null characters; save it as UTF-8")
    # A line may be a space, and nothing else.
    return [line.strip(" \t") or line[:1] for line in text.rstrip("\n").split("\n")]
