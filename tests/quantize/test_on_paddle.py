import pytest
from float_models import MODELS, WITH_PRODUCTS, distance, samples_of

import paddle_lite_py as pl
from paddle_lite_py.quantize import quantize

CASES = [(name, True) for name in MODELS] + [(name, False) for name in WITH_PRODUCTS]


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize(("name", "with_samples"), CASES)
def test_real_paddle_agrees(tmp_path, name, with_samples, optimized):
    inference = pytest.importorskip("paddle.inference")
    build, shape = MODELS[name]
    program, samples = build(), samples_of(shape)
    quantized = quantize(program, samples if with_samples else None)
    config = inference.Config(*map(str, quantized.save(tmp_path)))
    config.disable_glog_info()
    config.switch_ir_optim(optimized)
    predictor = inference.create_predictor(config)
    predictor.get_input_handle("x").copy_from_cpu(samples[0])
    predictor.run()
    theirs = [predictor.get_output_handle(output).copy_to_cpu() for output in predictor.get_output_names()]
    ours, exact = (pl.Predictor(each).run(samples[:1]) for each in (quantized, program))
    # A few values near a tie round the other way, which is far less than all the rounding does.
    assert distance(ours, theirs) < 0.4 * distance(ours, exact)
