"""paddle.inference, paddlelite.lite and paddle.fluid.core, as their users call them."""

import numpy as np
import pytest
from support import noise

import paddle_lite_py as pl
from paddle_lite_py import express as E
from paddle_lite_py import inference, lite
from paddle_lite_py.compat import fluid

A, B = noise(4, 3), noise(4, 3, seed=1)
Y = (A - B) * np.float32([1, 2, 3])


def answer(predictor):
    output = predictor.get_output_handle("y")
    predictor.get_input_handle("a").copy_from_cpu(A)
    predictor.get_input_handle("b").copy_from_cpu(np.asfortranarray(B))
    predictor.run()
    return output.copy_to_cpu()


def test_each_way_to_name_a_model(model):
    by_parts, by_bytes = inference.Config(), inference.Config()
    by_parts.set_params_file(model[1])
    by_parts.set_prog_file(model[0])
    program, weights = (file.read_bytes() for file in model)
    by_bytes.set_model_buffer(program + b"spare", len(program), weights, len(weights))
    assert (by_parts.prog_file(), by_parts.model_dir(), by_bytes.model_from_memory()) == (str(model[0]), "", True)
    for config in (inference.Config(*model), inference.Config(model[0].parent), by_parts, inference.Config(by_bytes)):
        np.testing.assert_allclose(answer(inference.create_predictor(config)), Y, rtol=1e-6)
    with pytest.raises(pl.Error, match="names no model"):
        inference.create_predictor(inference.Config())


def test_a_folder_and_a_prefix(model, monkeypatch):
    folder = model[0].parent
    # Neither another model in the folder nor folders named like the prefix may get in the way.
    other = E.build((E.input([-1, 3], name="other") * 2).named("y"))
    other.save(folder / "model.pdmodel")
    other.save(folder / "inference")
    monkeypatch.chdir(folder)
    by_method = inference.Config()
    by_method.set_model(folder, "inference")
    for config in (inference.Config(str(folder), "inference"), by_method):
        assert (config.model_dir(), config.prog_file(), config.params_file()) == ("", *map(str, model))
        np.testing.assert_allclose(answer(inference.create_predictor(config)), Y, rtol=1e-6)
    assert inference.create_predictor(inference.Config(folder, "model")).get_input_names() == ["other"]
    with pytest.raises(pl.Error, match="absent: no such"):
        inference.create_predictor(inference.Config(folder, "absent"))


def test_a_folder_and_a_params_file(model, tmp_path_factory):
    elsewhere = model[1].rename(tmp_path_factory.mktemp("weights") / "best")
    config = inference.Config(model[0].parent, elsewhere)
    np.testing.assert_allclose(answer(inference.create_predictor(config)), Y, rtol=1e-6)


def test_settings_come_from_the_runtime_unless_the_config_has_them(model):
    config = inference.Config(*model)
    assert inference.create_predictor(config)._predictor.settings == pl.Runtime.current()
    config.set_cpu_math_library_num_threads(1)
    config.enable_use_gpu(100, 1, inference.PrecisionType.Half)
    assert "device: opencl:1\nthreads: 1\nprecision: low" in config.summary()
    config.disable_gpu()
    assert "device: cpu\nthreads: 1\nprecision: normal" in config.summary()
    config.enable_mkldnn_bfloat16()
    assert inference.create_predictor(config)._predictor.settings.precision == "low"


@pytest.mark.parametrize(
    ("method", "args", "words"),
    [
        ("enable_tensorrt_engine", (), "no TensorRT"),
        ("enable_custom_device", ("npu", 0), "CPU and OpenCL"),
        ("enable_use_gpu", (100, 0, inference.PrecisionType.Int8), "no Int8"),
        ("exp_disable_mixed_precision_ops", ({"feed", "softmax"},), "softmax"),
    ],
)
def test_a_request_that_cannot_be_met_raises(method, args, words):
    with pytest.raises(pl.Error, match=words):
        getattr(inference.Config(), method)(*args)


def test_handles_copy_and_never_give_a_stale_answer(model):
    predictor = inference.create_predictor(inference.Config(*model))
    a, y = predictor.get_input_handle("a"), predictor.get_output_handle("y")
    assert inference.get_num_bytes_of_data_type(a.type()) == 4
    answer(predictor)[:] = 0
    np.testing.assert_allclose(y.copy_to_cpu(), Y, rtol=1e-6)
    fed = B.copy()
    a.copy_from_cpu(fed)
    fed += 1
    predictor.run()
    assert not y.copy_to_cpu().any()
    a.copy_from_cpu(noise(4, 3, 1))
    with pytest.raises(pl.Error, match="the model expects"):
        predictor.run()
    with pytest.raises(pl.Error, match="no value yet"):
        y.copy_to_cpu()
    np.testing.assert_allclose(predictor.run([A, B])[1], Y, rtol=1e-6)


def test_the_members_of_a_pool_have_their_own_handles(model):
    pool = inference.PredictorPool(inference.Config(*model), 2)
    np.testing.assert_allclose(answer(pool.retrieve(1)), Y, rtol=1e-6)
    with pytest.raises(pl.Error, match="'a' is missing"):
        pool.retrive(0).run()
    with pytest.raises(pl.Error, match="no predictor 2"):
        pool.retrieve(2)


def test_lite_tensors_by_list_and_by_array(model):
    config = lite.CxxConfig()
    config.set_model_dir(model[0].parent)
    config.set_valid_places([lite.Place(lite.TargetType.ARM, percision=lite.PrecisionType.FP32)])
    predictor = lite.create_paddle_predictor(config)
    a, b, y = predictor.get_input(0), predictor.get_input_by_name("b"), predictor.get_output(1)
    with pytest.raises(pl.Error, match="call resize"):
        a.set_float_data(A.ravel().tolist())
    a.resize([4, 3])
    a.set_float_data(A.ravel().tolist())
    a.set_lod([[0, 1, 4]])
    b.resize([4, 3])
    b.numpy()[:] = B
    predictor.run()
    assert (y.shape(), y.lod(), y.precision()) == ([4, 3], [[0, 1, 4]], lite.PrecisionType.FP32)
    first = y.numpy()
    b.from_numpy(A)
    predictor.run()
    np.testing.assert_allclose(first, Y, rtol=1e-6)
    assert y.float_data() == [0] * 12
    with pytest.raises(pl.Error, match="float32, not int32"):
        y.int32_data()
    with pytest.raises(pl.Error, match="no output 2"):
        predictor.get_output(2)


def test_lite_places_choose_the_device_or_are_refused():
    config = lite.CxxConfig()
    config.set_valid_places(
        [lite.Place(lite.TargetType.OpenCL, lite.PrecisionType.FP16), lite.Place(lite.TargetType.X86)]
    )
    assert config._resolved().use_gpu()
    assert "precision: low" in config._resolved().summary()
    config.set_opencl_precision(lite.CLPrecisionType.CL_PRECISION_FP32)
    assert "precision: normal" in config._resolved().summary()
    with pytest.raises(pl.Error, match="first place is XPU"):
        config.set_valid_places([lite.Place(lite.TargetType.XPU)])
    with pytest.raises(pl.Error, match=r"no \.nb writer"):
        lite.Opt()


def test_fluid_tensors_go_by_name_or_position_and_can_be_fed_back(model):
    predictor = fluid.AnalysisPredictor(inference.Config(model[0].parent))
    a = fluid.PaddleTensor(A.ravel())
    a.shape, a.lod = [4, 3], [[0, 1, 4]]
    difference, y = predictor.run([a, fluid.PaddleTensor(B)])
    assert (y.name, y.shape, y.lod, y.dtype) == ("y", [4, 3], [[0, 1, 4]], fluid.PaddleDType.FLOAT32)
    assert y.data.float_data() == pytest.approx(Y.ravel().tolist())
    np.testing.assert_allclose(predictor.run([a, difference])[0].as_ndarray(), B, atol=1e-6)
    named = predictor.run([fluid.PaddleTensor(B, "b"), fluid.PaddleTensor(A, "a")])
    np.testing.assert_allclose(named[1].as_ndarray(), Y, rtol=1e-6)
    a.shape = [5, 3]
    with pytest.raises(pl.Error, match="holds 12 values"):
        predictor.run([a, a])
