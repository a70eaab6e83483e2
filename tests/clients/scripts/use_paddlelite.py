import json
import sys
from itertools import groupby

import numpy as np
from paddlelite.lite import CxxConfig, MobileConfig, Place, PrecisionType, TargetType, create_paddle_predictor

pixels = np.load(sys.argv[1])[None, None] / np.float32(255)
if sys.argv[2].endswith(".nb"):
    config = MobileConfig()
    config.set_model_from_file(sys.argv[2])
else:
    config = CxxConfig()
    config.set_model_file(sys.argv[2])
    config.set_param_file(sys.argv[3])
    config.set_valid_places([Place(TargetType.X86, PrecisionType.FP32), Place(TargetType.Host, PrecisionType.FP32)])
predictor = create_paddle_predictor(config)
predictor.get_input(0).from_numpy(pixels)
predictor.run()
best = predictor.get_output(0).numpy()[0].argmax(-1).tolist()
print(json.dumps("".join(chr(31 + index) for index, _ in groupby(best) if index)))
