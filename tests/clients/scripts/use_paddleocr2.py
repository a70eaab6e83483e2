import json
import sys

from paddleocr import PaddleOCR

folders = {f"{stage}_model_dir": f"{sys.argv[1]}/{stage}" for stage in ("det", "cls", "rec")}
reader = PaddleOCR(use_angle_cls=True, show_log=False, **folders)
print(json.dumps([[text for _, (text, _) in reader.ocr(page)[0]] for page in sys.argv[2:]]))
