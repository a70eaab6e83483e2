import json
import sys

from rapidocr_paddle import RapidOCR

reader = RapidOCR()
print(json.dumps([[text for _, text, _ in reader(page)[0]] for page in sys.argv[2:]]))
