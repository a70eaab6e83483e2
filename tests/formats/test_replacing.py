"""Saving over a model: the path gives the new one or the old one, whatever is there and wherever the save stops."""

import io
import itertools
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from model_files import nb, op, params, pdmodel, record
from pir_json import Source

import paddle_lite_py as pl
from paddle_lite_py.formats import loader
from paddle_lite_py.formats.writer import save

# Old and new weights have one shape, so a mix of the two models would load, and give 1 + 5 or 1 * 3.
OLD, NEW = 1 + 3, 1 * 5
WEIGHTS = {"w": np.float32([3])}
OPS = [op("elementwise_add", {"X": "x", "Y": "w"}, {"Out": "y"})]
PDMODEL, NB, PARAMS = pdmodel(OPS, {"x": [1]}, ["y"], WEIGHTS), nb(OPS, {"x": [1]}, ["y"], WEIGHTS), params(WEIGHTS)
LABELS = b'{"0": "cat", "1": "dog"}'


def json_program():
    s = Source()
    s.fetch(s.op("add", [s.data("x", [1]), s.parameter("w", [1])]))
    return s.bytes()


JSON = json_program()
USUAL = {"inference.pdmodel": PDMODEL, "inference.pdiparams": PARAMS}
PADDLE3 = {"inference.json": JSON, "inference.pdiparams": PARAMS}
UNRELATED = {"inference.yml": b"Global: {}", "notes.nb": b"Notebook[{}]", "labels.json": LABELS}
# The old model's files, and other files that must stay. A str is the target of a link.
LAYOUTS = {
    "pdmodel": ({**USUAL, "inference.pdiparams.info": b"\x80\x02"}, {}),
    "json": (PADDLE3, {}),
    "twins": (USUAL | PADDLE3, {}),
    "labels": (USUAL, {"inference.json": LABELS, "model": b"ResNet50"}),
    "fluid": ({"__model__": PDMODEL, "__params__": PARAMS}, {"inference.json": LABELS}),
    "lite": ({"model": PDMODEL, "params": PARAMS}, {}),
    "file for each weight": ({"__model__": PDMODEL, "w": PARAMS}, {"other_w": PARAMS}),
    "pdmodel and a file for each": ({"inference.pdmodel": PDMODEL, "w": PARAMS}, {}),
    "nb": ({"inference.nb": NB}, {}),
    "upper case": ({"inference.JSON": JSON, "inference.PDIPARAMS": PARAMS}, {}),
    "upper-case prefix": ({"Inference.pdmodel": PDMODEL, "Inference.pdiparams": PARAMS}, {}),
    "another prefix": ({"det.json": JSON, "det.pdiparams": PARAMS}, {}),
    "links": ({"inference.json": ".a", "inference.pdiparams": ".b"}, {".a": JSON, ".b": PARAMS}),
}
IGNORES_CASE = os.path.exists(__file__.upper())
OF_OTHER_NAMES = ["fluid", "lite", "file for each weight", "nb", "another prefix"]
OF_OTHER_NAMES += [] if IGNORES_CASE else ["upper-case prefix"]
each_layout = pytest.mark.parametrize("layout", LAYOUTS)
FILE_OPERATIONS = (os.mkdir, os.replace, os.unlink, os.rmdir, os.fsync, io.open)


def new_model(weight=NEW):
    if weight is None:
        return pl.Loader().load_bytes(
            pdmodel([op("scale", {"X": "x"}, {"Out": "y"}, scale=5.0)], {"x": [1]}, ["y"], {})
        )
    weights = {"w": np.float32([weight])}
    product = op("elementwise_mul", {"X": "x", "Y": "w"}, {"Out": "y"})
    return pl.Loader().load_bytes(pdmodel([product], {"x": [1]}, ["y"], weights), params(weights))


def answer(*paths):
    return pl.Predictor(pl.Loader().load(*paths), optimize=False).run([np.float32([1])])[0].item()


def fill(folder, *groups):
    folder.mkdir()
    for files in groups:
        for name, content in files.items():
            (folder / name).symlink_to(content) if isinstance(content, str) else (folder / name).write_bytes(content)
    return folder


def contents(folder):
    return {
        path.name: os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
        for path in folder.iterdir()
    }


@contextmanager
def before_each_file_operation(action):
    sys.setprofile(lambda _, event, function: event == "c_call" and function in FILE_OPERATIONS and action())
    try:
        yield
    finally:
        sys.setprofile(None)


def killed_copies(folder, action):
    """The folder as a kill would leave it, at each point of `action` where that differs."""
    copies, states = [], []

    def copy():
        state = sorted((path, path.lstat().st_size) for path in folder.rglob("*"))
        if state not in states:
            states.append(state)
            copies.append(shutil.copytree(folder, f"{folder}-{len(copies)}", symlinks=True))

    with before_each_file_operation(copy):
        action()
    return list(map(Path, copies))


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


@each_layout
@pytest.mark.parametrize("weight", [NEW, None])
def test_the_new_model_replaces_the_old_and_nothing_else(tmp_path, layout, weight):
    old, others = LAYOUTS[layout]
    folder = fill(tmp_path / "m", old, others, UNRELATED)
    written = new_model(weight).save(folder, overwrite=True)
    assert answer(folder) == answer(folder / "inference") == NEW
    assert contents(folder) == {path.name: path.read_bytes() for path in written} | others | UNRELATED


@each_layout
def test_without_overwrite_nothing_is_lost(tmp_path, layout):
    old, others = LAYOUTS[layout]
    folder = fill(tmp_path / "m", old, others, UNRELATED)
    if layout in OF_OTHER_NAMES:
        with pytest.warns(UserWarning, match="now holds several models .*; load the new one as .*inference.pdmodel"):
            written = new_model().save(folder)
        assert answer(folder / "inference.pdmodel") == NEW
    else:
        with pytest.raises(pl.Error, match="already exists; pass overwrite=True"):
            new_model().save(folder)
        assert answer(folder) == OLD
        written = []
    assert contents(folder) == {path.name: path.read_bytes() for path in written} | old | others | UNRELATED


@each_layout
def test_a_model_is_saved_over_its_own_source(tmp_path, layout):
    folder = fill(tmp_path / "m", *LAYOUTS[layout])
    pl.Loader().load(folder).save(folder, overwrite=True)
    assert answer(folder) == answer(folder / "inference.pdmodel") == OLD


@each_layout
@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()], ids=["disk", "ctrl-c"])
def test_a_fault_at_each_step(tmp_path, layout, fault):
    program, outcomes = new_model(), set()
    for failing_step in itertools.count():
        folder = fill(tmp_path / str(failing_step), *LAYOUTS[layout])
        before, steps = contents(folder), itertools.count()

        def fail(steps=steps, failing_step=failing_step):
            if next(steps) == failing_step:
                raise fault

        try:
            with before_each_file_operation(fail):
                program.save(folder, overwrite=True)
            allowed = {NEW}
        except pl.Error:
            allowed = {OLD}
        except KeyboardInterrupt:
            allowed = {OLD, NEW}
        outcome = answer(folder)
        outcomes.add(outcome)
        assert outcome in allowed
        assert outcome == NEW or contents(folder) == before
        if next(steps) <= failing_step:
            break
    assert outcomes == {OLD, NEW}


@each_layout
@pytest.mark.parametrize("weight", [NEW, None])
def test_a_kill_at_each_step(tmp_path, layout, weight):
    old, others = LAYOUTS[layout]
    folder, program = fill(tmp_path / "m", old, others), new_model(weight)
    copies = killed_copies(folder, lambda: program.save(folder, overwrite=True))
    answers = [answer(copy) for copy in copies]
    assert answers == sorted(answers) and set(answers) == {OLD, NEW}
    for copy, expected in zip(copies, answers, strict=True):
        if expected == OLD:
            # The program, then its weights, named as a caller of Paddle's Config names them.
            named = [copy / name for name in old if name != "w"][:2]
            assert answer(*named) == answer(named[0].with_suffix("")) == OLD
        # Paddle looks only at what is in plain sight.
        plain = shutil.copytree(copy, f"{copy}-plain", symlinks=True, ignore=shutil.ignore_patterns(".*saving"))
        program_name = next(iter(old))
        if contents(Path(plain)).get(program_name) == old[program_name]:
            assert answer(plain) == OLD
        if expected == OLD and layout in OF_OTHER_NAMES:
            with pytest.warns(UserWarning, match="several models"):
                for path in program.save(copy):
                    path.unlink()
        else:
            with pytest.raises(pl.Error, match="already exists"):
                program.save(copy)
        assert answer(copy) == expected
        assert expected == NEW or contents(copy) == old | others


@pytest.mark.parametrize("layout", ["twins", "pdmodel and a file for each"])
def test_a_kill_at_each_step_of_the_save_after_a_kill(tmp_path, layout):
    folder, second = fill(tmp_path / "m", *LAYOUTS[layout]), new_model(7)
    for copy in killed_copies(folder, lambda: new_model().save(folder, overwrite=True)):
        before = answer(copy)
        again = killed_copies(copy, lambda copy=copy: second.save(copy, overwrite=True))
        assert {answer(each) for each in again} == {before, 7}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs SIGKILL")
def test_a_real_kill_between_the_weights_and_the_program(tmp_path):
    folder = fill(tmp_path / "m", PADDLE3)
    new_model().save(tmp_path / "new")
    script = """
import os, sys, paddle_lite_py as pl
sys.addaudithook(lambda event, args: event == "os.rename" and args[1].endswith(".pdmodel") and os.kill(os.getpid(), 9))
pl.Loader().load(sys.argv[1]).save(sys.argv[2], overwrite=True)
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "new", folder], cwd=Path(__file__).parents[2])
    assert (done.returncode, answer(folder)) == (-9, OLD)
    new_model().save(folder, overwrite=True)
    assert (answer(folder), sorted(contents(folder))) == (NEW, sorted(USUAL))


@pytest.mark.parametrize("later", [USUAL, PADDLE3], ids=["pdmodel", "json"])
@pytest.mark.parametrize("layout", ["pdmodel", "json"])
def test_a_model_that_is_copied_in_after_a_kill_is_kept(tmp_path, layout, later):
    folder = fill(tmp_path / "m", *LAYOUTS[layout])
    for copy in killed_copies(folder, lambda: new_model().save(folder, overwrite=True)):
        for name, data in (later | {"inference.pdiparams": record(np.float32([10]))}).items():
            (copy / name).write_bytes(data)
        assert answer(copy) == 11
        with pytest.raises(pl.Error, match="already exists"):
            new_model().save(copy)
        assert answer(copy) == 11


def test_a_first_save_that_is_killed_leaves_no_model_in_the_way(tmp_path):
    folder = fill(tmp_path / "m")
    for copy in killed_copies(folder, lambda: new_model().save(folder)):
        if not (copy / "inference.pdmodel").exists():
            with pytest.raises(pl.Error, match="holds no model"):
                answer(copy)
            new_model().save(copy)
        assert answer(copy) == NEW


@pytest.mark.parametrize(
    ("old", "kept"),
    [
        ({"model.json": JSON, "model.pdiparams": PARAMS}, {}),
        ({"model.PDMODEL": PDMODEL, "model.PdiParams": PARAMS}, {}),
        ({"model": PDMODEL}, {"params": PARAMS}),
        ({"model.pdmodel": PDMODEL}, {"model.nb": NB, "w": PARAMS, "model.json": LABELS}),
    ],
)
def test_a_prefix_leaves_other_models_alone(tmp_path, old, kept):
    folder = fill(tmp_path / "m", old, kept, PADDLE3)
    copies = killed_copies(folder, lambda: save(new_model(), folder / "model", overwrite=True))
    assert {answer(copy / "model") for copy in copies} == {OLD, NEW}
    assert {answer(copy / "inference") for copy in copies} == {OLD}
    assert answer(folder / "model") == NEW
    assert contents(folder).keys() == {"model.pdmodel", "model.pdiparams", *kept, *PADDLE3}


def test_a_path_that_would_not_load_the_new_model_is_refused(tmp_path):
    folder = fill(tmp_path / "m", PADDLE3, UNRELATED)
    with pytest.raises(pl.Error, match="is a file"):
        save(new_model(), folder / "labels.json", overwrite=True)
    assert contents(folder) == PADDLE3 | UNRELATED


def test_of_several_models_only_the_namesake_is_replaced(tmp_path):
    folder = fill(tmp_path / "m", PADDLE3, {"det.nb": NB})
    with pytest.warns(UserWarning, match=r"several models \(det.nb, inference.pdmodel\)"):
        new_model().save(folder, overwrite=True)
    assert contents(folder).keys() == {"det.nb", *USUAL}
    assert (answer(folder / "det.nb"), answer(folder / "inference")) == (OLD, NEW)


@pytest.mark.parametrize("name", ["notes.txt", "elsewhere/w"])
def test_an_old_program_cannot_have_other_files_removed(tmp_path, name):
    outside = fill(tmp_path / "outside", {"w": PARAMS})
    program = pdmodel([op("relu", {"X": name}, {"Out": "y"})], {}, ["y"], {name: WEIGHTS["w"]})
    folder = fill(tmp_path / "m", {"__model__": program, "notes.txt": b"mine", "elsewhere": str(outside)})
    new_model().save(folder, overwrite=True)
    assert (folder / name).exists()


def test_saves_at_the_same_time_take_turns(tmp_path):
    programs = [new_model(weight) for weight in range(10, 26)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda program: program.save(tmp_path, overwrite=True), programs))
    assert answer(tmp_path) in range(10, 26)
    assert sorted(contents(tmp_path)) == sorted(USUAL)


@pytest.mark.skipif(sys.platform == "win32", reason="a file that is being read cannot be replaced")
def test_a_load_that_a_save_overtakes_gives_no_mix(tmp_path, monkeypatch):
    folder, program, find = fill(tmp_path / "m", USUAL), new_model(), loader._weight_files

    def save_first(*arguments):
        program.save(folder / "inference.pdmodel", overwrite=True)
        return find(*arguments)

    monkeypatch.setattr(loader, "_weight_files", save_first)
    with pytest.raises(pl.Error, match="replaced while it was being read"):
        answer(folder)


@pytest.mark.parametrize("name", USUAL)
def test_a_save_over_an_open_file_is_done_whole_or_refused(tmp_path, name):
    folder = fill(tmp_path / "m", USUAL)
    with open(folder / name, "rb") as stream:
        if sys.platform == "win32":
            with pytest.raises(pl.Error, match="cannot write"):
                new_model().save(folder, overwrite=True)
            assert contents(folder) == USUAL
        else:
            new_model().save(folder, overwrite=True)
            assert answer(folder) == NEW
        assert stream.read() == USUAL[name]


def test_a_save_over_a_model_that_runs_from_a_cache(tmp_path):
    folder, cache = fill(tmp_path / "m", USUAL), tmp_path / "cache"
    pl.Predictor(folder, cache_dir=cache)
    running = pl.Predictor(folder, cache_dir=cache)
    new_model().save(folder, overwrite=True)
    assert pl.Predictor(folder, cache_dir=cache).run([np.float32([1])])[0].item() == NEW
    assert running.run([np.float32([1])])[0].item() == OLD


@pytest.mark.parametrize("path", ["a\0b", "a\0b.pdmodel", "a\ud800", "a" * 300, "file/a", "broken/a"])
def test_impossible_paths(tmp_path, path):
    folder = fill(tmp_path / "m", {"file": b"", "broken": "nowhere"}, USUAL)
    for use in (new_model().save, pl.Loader().load, lambda path: pl.Loader().load(folder / "inference", path)):
        with pytest.raises(pl.Error):
            use(f"{folder}/{path}")
    assert contents(folder).keys() == {"file", "broken", *USUAL}
