"""Arguments that several subcommands take."""

import click

model_argument = click.argument("model", type=click.Path(readable=False))
params_option = click.option(
    "--params", type=click.Path(readable=False), help="The params file or folder, if it is not found beside MODEL."
)
optimized_option = click.option(
    "--optimized", is_flag=True, help="Show the fused program that runs, not the one that was saved."
)
threads_option = click.option(
    "--threads", type=click.IntRange(min=1), help="CPU threads to use. By default, those that are available."
)
device_option = click.option("--device", default="cpu", show_default=True, help="cpu, opencl or opencl:N.")
