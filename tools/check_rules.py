"""Hold each operator's rule for the types of its outputs against a run of whole models.

python tools/check_rules.py MODEL... [--inputs FILE.npz] [--shape 1x3x64x64]
"""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import click

import paddle_lite_py as pl
from paddle_lite_py.cli.samples import sample_feeds
from paddle_lite_py.framework import dataflow
from paddle_lite_py.framework.access import array_of, held_by, hold, lod_of, tensor_of

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from rule_checker import disagreements, has_rule


@dataclass
class Findings:
    checked: int = 0
    disagreements: list[str] = field(default_factory=list)
    # By type. An operator is not checked if it runs a block, or cannot run again on the values that the model left.
    without_rule: Counter[str] = field(default_factory=Counter)
    unchecked: Counter[str] = field(default_factory=Counter)


def _operators_after_run(
    program: pl.Program, feeds: Mapping[str, pl.LoDTensor]
) -> Iterator[tuple[pl.OpDesc, pl.Scope]]:
    """Each operator, with the scope that holds the last values of its inputs."""
    executor = pl.Executor(program, optimize=False, threads=1, device="cpu")
    for name, tensor in feeds.items():
        hold(executor.scope.var(name), tensor)
    executor.run_block(0)
    for index, block in executor._blocks.items():
        for op in program.origin_program.blocks[index].ops:
            if op.type not in ("feed", "fetch"):
                yield op, block.scope


def _copy_of(held: object) -> object:
    if isinstance(held, list):
        return [_copy_of(item) for item in held]
    return tensor_of(array_of(held), lod_of(held)) if isinstance(held, pl.LoDTensor) else held


def _run_apart(op: pl.OpDesc, values: pl.Scope) -> tuple[pl.OpDesc, pl.Scope]:
    """With outputs of other names, since an operator may write to its own input."""
    desc, scope = op.copy(), pl.Scope()
    for name in op.input_names:
        hold(scope.var(name), _copy_of(held_by(values.find_var(name))))
    desc.outputs = {slot: [f"{slot}@{at}" for at in range(len(names))] for slot, names in op.outputs.items()}
    pl.ops.create(desc, scope).run()
    return desc, scope


def check(program: pl.Program, feeds: Mapping[str, pl.LoDTensor], findings: Findings) -> None:
    for op, values in _operators_after_run(program, feeds):
        if dataflow.sub_blocks(op):
            findings.unchecked[op.type] += 1
        elif not has_rule(op.type):
            findings.without_rule[op.type] += 1
        else:
            try:
                desc, scope = _run_apart(op, values)
            except pl.Error:
                findings.unchecked[op.type] += 1
                continue
            findings.checked += 1
            findings.disagreements += disagreements(desc, scope)


def report(findings: Findings) -> Iterator[str]:
    yield from dict.fromkeys(findings.disagreements)
    for title, counts in (("no rule", findings.without_rule), ("not checked", findings.unchecked)):
        if counts:
            yield f"{title}: " + ", ".join(f"{count} {op_type}" for op_type, count in counts.most_common())
    yield f"{findings.checked} operators checked, {len(findings.disagreements)} disagreements"


@click.command(help="Check the operators' type rules on each MODEL. The status is 1 if one disagrees with the run.")
@click.argument("models", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--inputs", type=click.Path(path_type=Path), help="An .npz of inputs. Without it they are made up.")
@click.option("--shape", "shapes", multiple=True, help="Make up inputs of this shape.")
def main(models: tuple[Path, ...], inputs: Path | None, shapes: tuple[str, ...]) -> None:
    findings = Findings()
    for model in models:
        try:
            program = pl.Loader().load(model)
            for feeds in sample_feeds(program.origin_program, shapes, inputs):
                check(program, feeds, findings)
        except pl.Error as error:
            raise click.ClickException(f"{model}: {error}") from None
    click.echo("\n".join(report(findings)))
    sys.exit(1 if findings.disagreements else 0)


if __name__ == "__main__":
    main()
