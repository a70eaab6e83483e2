"""Paths as users bring them."""

import os
from pathlib import Path

import numpy as np
import pytest
from runtime_programs import small_network
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import inference


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize("name", ["模型 v2.1", "café [1]" if os.name == "nt" else "café [1]*", "🙂%s"])
def test_a_read_only_folder_of_any_name(tmp_path, name, kind):
    program, image, folder = small_network(), noise(1, 3, 8, 8), tmp_path / name
    folder.mkdir()
    files = sorted(program.save(kind(folder / f"{name}.pdmodel")), reverse=True)
    for path in (*files, folder):
        path.chmod(0o555)
    # Root may write anywhere, so also look for signs of writing.
    stamps = [path.stat().st_mtime_ns for path in (*files, folder)]
    (expected,) = pl.Predictor(program).run(image)
    try:
        for predictor in (
            *(pl.Predictor(kind(path)) for path in (folder, folder / name, files[0])),
            inference.create_predictor(inference.Config(*map(kind, files))),
        ):
            np.testing.assert_array_equal(predictor.run([image])[0], expected)
        assert [path.stat().st_mtime_ns for path in (*files, folder)] == stamps
    finally:
        folder.chmod(0o755)


def test_the_files_may_be_emptied_once_loaded(tmp_path):
    program, image = small_network(), noise(1, 3, 8, 8)
    files = program.save(tmp_path)
    loaded = pl.Loader().load(tmp_path)
    for path in files:
        os.truncate(path, 0)
    np.testing.assert_array_equal(pl.Predictor(loaded).run(image)[0], pl.Predictor(program).run(image)[0])
