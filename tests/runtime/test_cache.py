"""`cache_dir`: the same answers, from files that are shared, and rebuilt whenever they cannot be trusted."""

import gc
import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import model_files
import numpy as np
import pytest
from runtime_programs import doubling_loop, put, small_network
from support import Builder, noise

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py import inference
from paddle_lite_py._native.caching import checksum
from paddle_lite_py._native.context import instruction_sets
from paddle_lite_py._native.operator import registry
from paddle_lite_py.formats.loader import ModelPath
from paddle_lite_py.framework import BlockIndex
from paddle_lite_py.framework.dtypes import BFLOAT16, is_bfloat16
from paddle_lite_py.runtime.cache import encoding, files, keys

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
IMAGE = noise(1, 3, 24, 24)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def model(tmp_path):
    small_network(8).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def loads(monkeypatch):
    """Gains an item whenever a predictor parses a model's files."""
    seen, load = [], ModelPath.load
    monkeypatch.setattr(ModelPath, "load", lambda self, **how: (seen.append(self), load(self, **how))[1])
    return seen


def listing(cache):
    return {path.name: path.stat().st_mtime_ns for path in cache.iterdir()}


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def check(model, cache, feeds=IMAGE, **options):
    """A cold and a warm start both give exactly what no cache gives, and the warm one writes nothing."""
    plain = pl.Predictor(model, **options)
    expected, listings = plain.run(feeds), []
    for _ in range(2):
        predictor = pl.Predictor(model, cache_dir=cache, **options)
        assert (predictor.input_names, predictor.output_names) == (plain.input_names, plain.output_names)
        for each in (predictor, predictor, predictor.clone()):
            assert_same(each.run(feeds), expected)
        listings.append(listing(cache))
    assert listings[0] == listings[1] != {}
    return predictor


def python(code, *arguments, **options):
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimize": False},
        {"precision": "low"},
        {"memory": "low"},
        {"outputs": ["hidden", "deep"]},
        {"inputs": "hidden", "feeds": noise(1, 8, 9, 9)},
    ],
)
@pytest.mark.parametrize("as_program", [False, True])
def test_answers_are_the_same(model, cache, options, as_program):
    pl.Predictor(model, cache_dir=cache).run(IMAGE)
    check(pl.Loader().load(model) if as_program else model, cache, **options)


def test_each_instruction_set_has_its_own_entry(model, cache, monkeypatch):
    for name in instruction_sets():
        monkeypatch.setenv("PADDLE_LITE_PY_ISA", name)
        check(model, cache)
    assert len(list(cache.glob("*.plprogram"))) == len(instruction_sets())


def test_a_loop(cache):
    check(doubling_loop(), cache, [[1.0, 3.0], [5]])


@pytest.mark.parametrize("form", ["folder", "prefix", "copy", "zip", "gztar", "nb"])
def test_a_warm_start_does_not_parse_the_model(model, cache, tmp_path, loads, form):
    feeds = IMAGE
    if form in ("zip", "gztar"):
        model = shutil.make_archive(tmp_path / "archive", form, model)
    elif form == "prefix":
        model = next(model.glob("*.pdmodel")).with_suffix("")
    elif form == "nb":
        product = model_files.op("mul", {"X": "x", "Y": "w"}, {"Out": "y"}, x_num_col_dims=1, y_num_col_dims=1)
        model, feeds = tmp_path / "model.nb", noise(2, 4)
        model.write_bytes(model_files.nb([product], {"x": [2, 4]}, ["y"], {"w": noise(4, 3)}))
    cold = check(model, cache, feeds)
    loads.clear()
    warm = pl.Predictor(shutil.copytree(model, tmp_path / "copy") if form == "copy" else model, cache_dir=cache)
    assert warm.prepared_bytes == cold.prepared_bytes > 0
    assert_same(warm.run(feeds), cold.run(feeds))
    assert not loads


def test_a_file_for_each_weight(tmp_path, cache):
    program = E.build(E.input((2, 4), name="x") @ noise(4, 3))
    (name,) = [var.name for var in program.origin_program.blocks[0].vars if var.shape == (4, 3)]
    (tmp_path / "__model__").write_bytes(program.to_bytes()[0])
    for seed in range(3):
        (tmp_path / name).write_bytes(model_files.record(noise(4, 3, seed=seed)))
        check(tmp_path, cache, noise(2, 4))
    assert len(listing(cache)) == 2


def test_an_edit_that_keeps_size_and_time_is_noticed_and_leaves_nothing_behind(model, cache):
    params = next(model.glob("*.pdiparams"))
    status, answers = params.stat(), set()
    for value in (1.0, 2.0, 3.0):
        params.write_bytes(params.read_bytes()[:-4] + np.float32(value).tobytes())
        os.utime(params, ns=(status.st_atime_ns, status.st_mtime_ns))
        answers.add(check(model, cache).run(IMAGE)[0].tobytes())
        assert len(listing(cache)) == 2
    assert len(answers) == 3


def test_a_model_that_changes_while_it_loads_is_not_kept_under_its_old_key(model, cache, monkeypatch):
    load = ModelPath.load
    with monkeypatch.context() as patch:
        patch.setattr(
            ModelPath, "load", lambda self, **_: (small_network(4).save(model, overwrite=True), load(self))[1]
        )
        pl.Predictor(model, cache_dir=cache).run(IMAGE)
    small_network(8).save(model, overwrite=True)
    check(model, cache)


def test_another_build_replaces_the_entry(model, cache, monkeypatch):
    check(model, cache)
    before = listing(cache)
    monkeypatch.setattr(keys, "build", lambda: "another")
    check(model, cache)
    assert len(listing(cache)) == 2 and before.keys().isdisjoint(listing(cache))


def test_programs_that_differ_in_one_weight(cache):
    for seed in range(2):
        check(E.build(E.input((2, 4)) @ noise(4, 3, seed=seed)), cache, noise(2, 4))


def test_a_flipped_byte_anywhere_is_noticed(tmp_path):
    path = str(tmp_path / "file")
    files.write(path, {"values": noise(300)})
    assert_same([files.read(path).contents["values"]], [noise(300)])
    with open(path, "r+b", buffering=0) as stream:
        for at, byte in enumerate(stream.read()):
            stream.seek(at)
            stream.write(bytes([byte ^ 1 << at % 8]))
            assert files.read(path) is None
            stream.seek(at)
            stream.write(bytes([byte]))


def test_the_checksum_tells_lengths_and_places():
    inputs = [bytes(size) for size in (*range(130), *range(4000, 4200), 8192)]
    for at in range(2100):
        words = np.zeros(2100, np.float32)
        words[at] = -0.0
        inputs.append(words.tobytes())
    assert len(set(map(checksum, inputs))) == len(inputs)


def test_the_checksum_is_the_same_without_vector_instructions():
    data = noise(5000).tobytes()
    for size in (0, 1, 63, 4095, 4096, 4097, 8192, 19999):
        assert checksum(data[1 : 1 + size]) == checksum(data[1 : 1 + size], portable=True)


def test_a_file_of_several_huge_pages_is_read_back(tmp_path):
    arrays = [noise(3), noise(700, 1001), np.zeros((0, 2)), np.array(True), noise(1 << 19), noise(5, 7).T]
    files.write(str(tmp_path / "file"), {"arrays": arrays})
    assert_same(files.read(str(tmp_path / "file")).contents["arrays"], arrays)


DAMAGE = {
    "emptied": lambda data: b"",
    "cut in the head": lambda data: data[:20],
    "cut": lambda data: data[: len(data) // 2],
    "longer": lambda data: data + b"\0",
    "text": lambda data: data[:40] + b"?" + data[41:],
    "weight": lambda data: data[:-4200] + bytes([data[-4200] ^ 64]) + data[-4199:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["plprogram", "plpacked"])
def test_a_damaged_file_is_rebuilt(model, cache, suffix, damage):
    check(model, cache)
    gc.collect()
    (path,) = cache.glob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    check(model, cache)
    assert [files.read(str(each)) is not None for each in cache.iterdir()] == [True, True]


def test_the_files_of_another_model_under_this_ones_names_are_not_used(model, cache, tmp_path):
    check(model, cache)
    pl.Predictor(small_network(4), cache_dir=tmp_path / "other").run(IMAGE)
    gc.collect()
    for suffix in ("plpacked", "plprogram"):
        shutil.copy(*(tmp_path / "other").glob(f"*.{suffix}"), *cache.glob(f"*.{suffix}"))
        check(model, cache)


def test_what_a_killed_writer_left_goes_and_other_files_stay(model, cache):
    cache.mkdir()
    for name in ("a-b.plprogram.00.unfinished", "notes.unfinished"):
        (cache / name).write_text("half")
    check(model, cache)
    assert [path.name for path in cache.glob("*.unfinished")] == ["notes.unfinished"]


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be deleted")
def test_it_may_be_deleted_at_any_time(model, cache):
    expected, predictors = pl.Predictor(model).run(IMAGE), []
    for runs_first in (False, True):
        predictors.append(pl.Predictor(model, cache_dir=cache))
        if runs_first:
            predictors[-1].run(IMAGE)
        shutil.rmtree(cache)
        for predictor in predictors:
            assert_same(predictor.run(IMAGE), expected)
        assert not cache.exists()


def test_a_folder_that_cannot_be_made_gives_a_warning(model, cache):
    cache.write_text("a file")
    with pytest.warns(RuntimeWarning, match="cannot keep the prepared model in .*cache"):
        predictor = pl.Predictor(model, cache_dir=cache)
    assert_same(predictor.run(IMAGE), pl.Predictor(model).run(IMAGE))


def test_a_full_disk_gives_one_warning_and_leaves_no_half_file(model, cache, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    predictor, expected = pl.Predictor(model, cache_dir=cache), pl.Predictor(model).run(IMAGE)
    monkeypatch.setattr(os, "replace", refuse)
    with pytest.warns(RuntimeWarning, match="No space left"):
        assert_same(predictor.run(IMAGE), expected)
    assert_same(predictor.run(IMAGE), expected)
    assert len(listing(cache)) == 1


@pytest.mark.parametrize("folder", ["", 3, "a\0b"])
def test_what_is_no_path_is_refused(model, folder):
    with pytest.raises(pl.Error, match=r"cache_dir is|null character"):
        pl.Predictor(model, cache_dir=folder)


def test_faults_of_the_model_read_as_without_a_cache(model, cache):
    builder = Builder()
    unknown = builder.program(builder.op("no_such_op", {"X": builder.input("x", [2])}))
    next(model.glob("*.pdiparams")).write_bytes(b"\0" * 20)
    for faulty in (model, model / "missing", "", unknown):
        messages = []
        for folder in (None, cache):
            with pytest.raises(pl.Error) as raised:
                pl.Predictor(faulty, cache_dir=folder)
            messages.append(str(raised.value))
        assert messages[0] == messages[1]


def test_new_shapes_add_only_what_they_pack(cache):
    program, sizes = small_network(64), (2, 64, 7, 96, 24)
    plain, cached = pl.Predictor(program), pl.Predictor(program, cache_dir=cache)
    for size in sizes:
        assert_same(cached.run(noise(1, 3, size, size)), plain.run(noise(1, 3, size, size)))
    before, warm = listing(cache), pl.Predictor(program, cache_dir=cache)
    assert warm.prepared_bytes == plain.prepared_bytes
    for size in sizes:
        assert_same(warm.run(noise(1, 3, size, size)), plain.run(noise(1, 3, size, size)))
    assert listing(cache) == before
    stored = sum(path.stat().st_size for path in cache.glob("*.plpacked"))
    assert plain.prepared_bytes < stored < plain.prepared_bytes + 6000 * len(before)


def test_run_init_fills_the_cache(model, cache):
    pl.Predictor(model, cache_dir=cache).run_init({"image": IMAGE.shape})
    before = listing(cache)
    check(model, cache)
    assert listing(cache) == before


def test_clones_on_threads_pack_and_share_at_once(cache):
    program = small_network(64)
    images = [noise(1, 3, size, size) for size in (2, 64, 7, 48)]
    expected, parent = list(map(pl.Predictor(program).run, images)), pl.Predictor(program, cache_dir=cache)

    def work(first):
        clone = parent.clone()
        for at in range(first, first + 8):
            assert_same(clone.run(images[at % 4]), expected[at % 4])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.fixture
def large_model(tmp_path):
    """16 MiB of weights."""
    E.build(E.linear(E.relu(E.linear(E.input((-1, 1024)), noise(1024, 2048))), noise(2048, 1024))).save(
        tmp_path / "big"
    )
    return tmp_path / "big"


def test_the_builder_keeps_no_copy_of_its_own(large_model, cache, allocated):
    before = allocated()
    predictor = pl.Predictor(large_model, cache_dir=cache)
    predictor.run(noise(4, 1024))
    assert tracemalloc.get_traced_memory()[0] - before < 4 << 20 < predictor.prepared_bytes


WORKER = """
import sys, numpy as np, paddle_lite_py as pl
predictor = pl.Predictor(sys.argv[1], threads=1, cache_dir=sys.argv[2])
print([predictor.run(np.ones((4, 1024)))[0].sum() for _ in range(2)][1], flush=True)
sys.stdin.read()
"""


def proportional_bytes(process, folder):
    total, counts = 0, False
    with open(f"/proc/{process.pid}/smaps") as lines:
        for line in lines:
            if not line.split()[0].endswith(":"):
                counts = str(folder) in line
            elif counts and line.startswith("Pss:"):
                total += 1024 * int(line.split()[1])
    return total


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_eight_processes_that_start_at_once_hold_one_copy(large_model, cache):
    plain = pl.Predictor(large_model, threads=1)
    expected = plain.run(np.ones((4, 1024)))[0].sum()
    workers = [python(WORKER, large_model, cache) for _ in range(8)]
    try:
        assert [np.float32(worker.stdout.readline()) for worker in workers] == [expected] * 8
        shares = [proportional_bytes(worker, cache) / plain.prepared_bytes for worker in workers]
    finally:
        for worker in workers:
            worker.communicate()
    assert len(listing(cache)) == 2
    assert min(shares) > 0.1 and sum(shares) < 1.3


def test_a_warm_start_imports_neither_readers_nor_passes(model, cache):
    check(model, cache)
    code = "import sys, paddle_lite_py as pl; pl.Predictor(sys.argv[1], cache_dir=sys.argv[2]); print(*sys.modules)"
    modules = python(code, model, cache).communicate()[0].split()
    assert "paddle_lite_py.runtime.cache" in modules
    unneeded = [f"paddle_lite_py.{name}" for name in ("passes", "graph", "formats.pdmodel", "_native.wire")]
    assert not {"google.protobuf", *unneeded}.intersection(modules)


def test_the_init_net_runs_anew_and_what_it_gives_is_not_kept(tmp_path, cache):
    drawn = E.op("uniform_random", shape=[4, 4], min=0.0, max=1.0, dtype=5)
    weights = (drawn * 2).named("weights").once()
    E.build([E.input((4, 4)) @ weights @ noise(4, 4), weights]).save(tmp_path / "model")
    seen = set()
    for _ in range(3):
        predictor = pl.Predictor(tmp_path / "model", cache_dir=cache)
        product, matrix = predictor.run(np.eye(4))
        np.testing.assert_allclose(product, matrix @ noise(4, 4), atol=1e-5)
        assert_same(predictor.run(np.eye(4)), [product, matrix])
        seen.add(matrix.tobytes())
    assert len(seen) == 3


def test_state_starts_afresh_and_outlasts_the_move_into_the_cache(cache):
    builder = Builder()
    total = builder.weight(np.zeros((2, 3), "float32"))
    step = builder.op("matmul_v2", {"X": builder.input("x", [2, 4]), "Y": np.ones((4, 3), "float32")})
    builder.block.append_op("elementwise_add", {"X": total, "Y": step}, {"Out": total})
    for _ in range(2):
        predictor = pl.Predictor(builder.program(total), cache_dir=cache)
        assert [predictor.run(np.ones((2, 4)))[0][0, 0] for _ in range(3)] == [4, 8, 12]


def test_an_output_that_is_a_weight_is_the_callers(cache):
    builder = Builder()
    predictor = check(builder.program(builder.weight(noise(3))), cache, [])
    predictor.run()[0][:] = 0
    assert_same(predictor.run(), [noise(3)])


def test_an_undeclared_variable_is_read_from_the_programs_scope(cache):
    builder = Builder()
    program = builder.program(builder.op("elementwise_add", {"X": builder.input("x", [2]), "Y": "offset"}))
    put(program.scope, offset=[1, 1])
    predictor = pl.Predictor(program, cache_dir=cache)
    put(program.scope, offset=[5, 6])
    assert predictor.run(np.zeros(2))[0].tolist() == [5, 6]


def test_a_users_operator_is_never_answered_from_an_earlier_definition(tmp_path, cache, monkeypatch):
    builder = Builder()
    folded = builder.op("tanh", {"X": np.eye(2, dtype="float32")})
    builder.program(builder.op("matmul_v2", {"X": builder.input("x", [2, 2]), "Y": folded})).save(tmp_path / "model")
    check(tmp_path / "model", cache, np.eye(2))
    monkeypatch.setitem(registry, "tanh", registry["tanh"])
    for factor in (2, 3):

        @pl.ops.register("tanh")
        class Times(pl.ops.Operator):
            def compute(self, factor=factor):
                self.set_output("Out", self.input("X") * factor)

        assert check(tmp_path / "model", cache, np.eye(2)).run(np.eye(2))[0][0, 0] == factor


def test_a_users_operator_keeps_its_memory_and_may_have_any_attribute(cache, monkeypatch):
    monkeypatch.setitem(registry, "count_runs", None)

    @pl.ops.register("count_runs")
    class CountRuns(pl.ops.Operator):
        pure, runs = False, 0

        def compute(self):
            self.runs += 1
            self.set_output("Out", np.array(self.runs))

    def counts(**attrs):
        builder = Builder()
        product = builder.op("matmul_v2", {"X": builder.input("x", [2, 4]), "Y": noise(4, 3)})
        predictor = pl.Predictor(builder.program(builder.op("count_runs", {"X": product}, **attrs)), cache_dir=cache)
        return [predictor.run(noise(2, 4))[0].item() for _ in range(3)]

    assert counts() == [1, 2, 3]
    with pytest.warns(RuntimeWarning, match="not plain data"):
        assert counts(function=len) == [1, 2, 3]


@pytest.mark.parametrize("optimize", [False, True])
def test_a_pickle_needs_neither_the_model_nor_the_cache(model, cache, optimize):
    predictor = check(model, cache, optimize=optimize)
    shutil.rmtree(model)
    data = pickle.dumps(predictor)
    shutil.rmtree(cache, ignore_errors=True)
    # Windows keeps a file that is mapped.
    left = set(cache.glob("*.plprogram"))
    twice = pickle.loads(pickle.dumps(pickle.loads(data)))
    assert twice.settings == predictor.settings
    assert_same(twice.run(IMAGE), predictor.run(IMAGE))
    assert len(set(cache.glob("*.plprogram")) - left) == 1


def test_a_pickle_of_the_first_release_opens():
    predictor = pl.Predictor(small_network())
    del vars(predictor.settings)["cache_dir"]
    data = pickle.dumps(predictor, 2).replace(b"runtime.predictor\n_rebuild\n", b"runtime.pickling\nrebuild\n")
    assert b"pickling" in data and b"cache_dir" not in data
    assert_same(pickle.loads(data).run(IMAGE), predictor.run(IMAGE))


def test_runtime_and_config_set_it_too(model, cache, loads, monkeypatch):
    monkeypatch.chdir(cache.parent)
    with pl.Runtime(cache_dir="cache"), pl.Runtime(memory="normal"):
        predictor = pl.Predictor(model)
    monkeypatch.chdir(model)
    expected = predictor.run(IMAGE)
    assert predictor.settings.cache_dir == str(cache) and len(listing(cache)) == 2
    config = inference.Config(*(next(model.glob(pattern)) for pattern in ("*.pdmodel", "*.pdiparams")))
    config.set_optim_cache_dir(cache)
    warm = inference.create_predictor(config)
    assert warm.get_output_handle("scores").type() == inference.DataType.FLOAT32
    assert_same(warm.run([IMAGE]), expected)
    assert len(loads) == 1


def test_values_keep_their_types():
    numbers = [True, 1, 2**70, -0.0, float("inf"), 1j, np.float32(0.1), np.int64(3)]
    others = [None, "\udcff$", BlockIndex(2), (1, [2, ()]), {"a": np.dtype("int8")}, BFLOAT16]
    arrays = [np.zeros((0, 3)), np.array(1.5), noise(3, 4).T, np.arange(3, dtype=">i4"), np.array([True])]
    text, pieces = encoding.encode([numbers + others, arrays])
    items = b"".join(piece.tobytes() + bytes(-piece.nbytes % encoding.ALIGNMENT) for piece in pieces)
    values, revived = encoding.decode(text, memoryview(items))
    assert [(type(value), repr(value)) for value in values] == [(type(each), repr(each)) for each in numbers + others]
    assert is_bfloat16(values[-1])
    assert_same(revived, arrays)
