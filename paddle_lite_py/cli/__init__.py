"""The `paddle-lite-py` command, with a module for each subcommand. Private."""

import io
import sys
from typing import Any

import click

from .. import __version__
from ..framework import Error
from .bench import bench
from .check import check
from .convert import convert
from .demo import demo
from .devices import devices
from .graph import graph
from .inspect import inspect
from .ocr import ocr
from .predict import predict
from .profile import profile
from .quantize import quantize
from .run import run


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            raise click.ClickException(str(error)) from None
        except MemoryError:
            raise click.ClickException("out of memory") from None


@click.group(
    cls=_Commands,
    commands=[bench, check, convert, demo, devices, graph, inspect, ocr, predict, profile, quantize, run],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="paddle-lite-py")
def main() -> None:
    """Run and inspect PaddlePaddle inference models."""
    # A name may have characters that the output's code page lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
