"""The `convert` command."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

import click

from ..formats.destination import Destination
from ..formats.discovery import find_program, stem_of
from ..formats.loader import load_with_files, opened
from ..formats.writer import save
from ..framework import Error
from ..framework.errors import naming, printable
from .options import model_argument, params_option

# What Paddle's toolkits export beside a model: its pre- and post-processing, labels and vocabulary.
_COMPANIONS = (
    *("infer*.yml", "infer*.yaml", "deploy.yml", "deploy.yaml", "model.yml", "model.yaml", "pipeline.yml"),
    *("inference.json", "config.json", "*_config.json", "tokenizer.json", "special_tokens_map.json"),
    *("*label*.txt", "*label*.json", "*dict*.txt", "*keys*.txt", "vocab.txt", "vocab.json", "merges.txt"),
)
_OTHER_FORMATS = (".onnx", ".nb", ".json", ".pdiparams", ".pdparams", ".tar", ".tgz", ".gz", ".zip")


@click.command()
@model_argument
@click.argument("out", type=click.Path(readable=False))
@params_option
@click.option("--force", is_flag=True, help="Replace the model at OUT, unless it is MODEL itself.")
def convert(model: str, out: str, params: str | None, force: bool) -> None:
    """Write MODEL as OUT.pdmodel and OUT.pdiparams, which Paddle 2.6 loads.

    If OUT is a folder, or ends with a slash, the files in it are named inference.pdmodel and inference.pdiparams.
    Settings and labels that lie beside MODEL, such as inference.yml, are copied too.
    """
    destination = Destination(out)
    if out.lower().endswith(_OTHER_FORMATS) and not os.path.isdir(out):
        suffix = os.path.splitext(out)[1]
        advice = "; for ONNX, use paddle2onnx" if suffix.lower() == ".onnx" else ""
        raise Error(f"{out}: convert writes a .pdmodel and its .pdiparams, not {suffix}{advice}")
    with opened(model, params) as path:
        program, sources = load_with_files(path, params)
        companions = _companions(path, destination.folder)
    replaced = [destination.folder / name for name in companions]
    with naming(out):
        existing = [file for file in (*destination.old_files(force), *replaced) if os.path.lexists(file)]
    for file in existing:
        if file.exists() and any(source.exists() and file.samefile(source) for source in sources):
            raise Error(f"{file} is part of the model being converted; choose another OUT")
    if existing and not force:
        raise Error(f"{existing[0]} already exists; pass --force to replace it")
    for file in save(program, out, overwrite=force, companions=companions):
        click.echo(printable(str(file)))


def _companions(model: Path, target: Path) -> dict[str, bytes]:
    """The contents of the files that go with `model`, but for those that `target` has already."""
    folder, program = find_program(model)
    own = [f"{stem_of(program)}{suffix}".lower() for suffix in (".yml", ".yaml")]
    contents = {}
    for name in folder.names():
        if name.lower() not in own and not any(fnmatchcase(name.lower(), pattern) for pattern in _COMPANIONS):
            continue
        with naming(folder.file(name)):
            if not folder.has(name) or folder.is_program(name):
                continue
            data = folder.file(name).read_bytes()
        with naming(target / name):
            if not (target / name).is_file() or (target / name).read_bytes() != data:
                contents[name] = data
    return contents
