"""Arguments that several subcommands take."""

import click

model_argument = click.argument("model", type=click.Path(readable=False))
params_option = click.option(
    "--params", type=click.Path(readable=False), help="The params file or folder, if it is not found beside MODEL."
)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), help="CPU threads to use. By default, those that are available."
)
