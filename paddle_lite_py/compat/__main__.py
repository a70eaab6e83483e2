"""`python -m paddle_lite_py.compat SCRIPT [ARGS]...` and `python -m paddle_lite_py.compat -m MODULE [ARGS]...`."""

import importlib.util
import os
import runpy
import sys

import click

from . import _PATH_ENTRY, install


@click.command(context_settings={"allow_interspersed_args": False, "help_option_names": ["-h", "--help"]})
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is the name of a module.")
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def parse(is_module: bool, script: str, args: tuple[str, ...]) -> None:
    """Run a Python script with this runtime in place of Paddle and Paddle-Lite."""


def main() -> None:
    # The script runs outside click, which would take over its KeyboardInterrupt and EOFError.
    try:
        given = parse.make_context("python -m paddle_lite_py.compat", sys.argv[1:]).params
        script = given["script"]
        if not (importlib.util.find_spec(script.partition(".")[0]) if given["is_module"] else os.path.exists(script)):
            raise click.UsageError(f"there is no {'module' if given['is_module'] else 'file'} {script!r}")
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.exceptions.Exit as stop:
        sys.exit(stop.exit_code)

    if not given["is_module"] and not getattr(sys.flags, "safe_path", sys.flags.isolated):
        # As `python SCRIPT` has it, in place of the current folder.
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    install()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_PATH_ENTRY, os.environ.get("PYTHONPATH")]))
    sys.argv = [script, *given["args"]]
    if given["is_module"]:
        runpy.run_module(script, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
