import json
import sys

from rapidocr import EngineType, ModelType, OCRVersion, RapidOCR

models = sys.argv[1]
params = {"Rec.rec_keys_path": f"{models}/keys.txt", "Global.model_root_dir": models}
for stage in ("Det", "Cls", "Rec"):
    params[f"{stage}.engine_type"] = EngineType.PADDLE
    params[f"{stage}.ocr_version"] = OCRVersion.PPOCRV4
    params[f"{stage}.model_type"] = ModelType.MOBILE
    params[f"{stage}.model_dir"] = f"{models}/{stage.lower()}"
reader = RapidOCR(params=params)
print(json.dumps([reader(page).txts for page in sys.argv[2:]]))
