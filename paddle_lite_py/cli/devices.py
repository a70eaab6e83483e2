"""`paddle-lite-py devices`."""

import click

from .._native.context import Context
from ..framework import Error
from ..framework.errors import printable
from ..runtime.threads import thread_count


@click.command()
def devices() -> None:
    """List the devices that can run a model, by the names that `device=` takes."""
    click.echo(f"{'cpu':<10}{Context().instruction_set}, {thread_count(None)} threads by default")
    try:
        from ..opencl.device import describe, handles

        for number, handle in enumerate(handles()):
            click.echo(printable(f"{f'opencl:{number}':<10}{describe(handle)}"))
    except Error as error:
        click.echo(printable(f"{'opencl':<10}not available: {error}"))
