"""python -m tools.draw_cases --paddle-python PATH [--seed N] [--draws K] [-k REGEX] [--odd KIND] [--keep FOLDER]"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from .compare import differences
from .isolation import isolated

REPOSITORY = Path(__file__).resolve().parents[2]


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tools.draw_cases", description="Compare random operator cases with real Paddle's answers."
    )
    parser.add_argument("--paddle-python", default=sys.executable, help="an interpreter that has Paddle 2.4 or later")
    parser.add_argument("--seed", type=int, default=0, help="the same seed draws the same cases")
    parser.add_argument("--draws", type=int, default=5, help="cases for each recipe")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the recipes whose family.name matches")
    parser.add_argument("--odd", default="", choices=("nan", "inf", "empty"), help="such values, or an empty batch")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder in which to leave the cases")
    return parser.parse_args()


def _draw(args: argparse.Namespace, folder: Path) -> dict[str, str | None]:
    """Have Paddle write the cases. Returns each one's name, with Paddle's reason if it refused the draw."""
    command = ["-m", f"{__package__}.oracle", str(folder), str(args.seed), str(args.draws), args.k, args.odd]
    done = subprocess.run([args.paddle_python, *command], cwd=REPOSITORY, capture_output=True, errors="replace")
    if done.returncode:
        sys.exit(f"{args.paddle_python} could not draw the cases:\n{done.stderr[-2000:]}")
    return json.loads((folder / "refusals.json").read_text())


def _report(folder: Path, refusals: dict[str, str | None]) -> bool:
    """Print each difference and the totals; return whether cases ran and all agreed."""
    drawn = [name for name, refusal in refusals.items() if refusal is None]
    failed = 0
    for name, problem in isolated(lambda name: differences(folder / name), drawn):
        if problem:
            print(f"DIFFERS {name}: {problem}", flush=True)
            failed += 1
    tested = {name.rpartition("-")[0] for name in drawn}
    for recipe, refusal in {name.rpartition("-")[0]: refusal for name, refusal in refusals.items()}.items():
        if recipe not in tested:
            print(f"untested {recipe}, as Paddle refused every draw: {refusal}")
    print(f"{len(drawn)} cases of {len(tested)} recipes: {failed} differ; Paddle refused {len(refusals) - len(drawn)}")
    return bool(drawn) and not failed


def main() -> None:
    args = _arguments()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch, "cases")).resolve()
        try:
            folder.mkdir(parents=True)
            refusals = _draw(args, folder)
        except OSError as error:
            sys.exit(str(error))
        sys.exit(0 if _report(folder, refusals) else 1)


if __name__ == "__main__":
    main()
