import json
import sys

import numpy as np
from paddlex import create_pipeline

# The config names a local folder for every model.
pipeline = create_pipeline(sys.argv[1], device="cpu")
results = []
for result in pipeline.predict(sys.argv[2:]):
    if "rec_texts" in result:
        page = result["doc_preprocessor_res"]
        found = {
            "angle": page["angle"],
            "pixels": page["output_img"],
            "turned": result.get("textline_orientation_angles", []),
        }
        found |= {"texts": result["rec_texts"], "scores": result["rec_scores"], "corners": result["rec_polys"]}
    elif "boxes" in result:
        keys = {"classes": "cls_id", "scores": "score", "boxes": "coordinate"}
        found = {name: [box[key] for box in result["boxes"]] for name, key in keys.items()}
    elif "class_ids" in result:
        found = {"classes": result["class_ids"], "scores": result["scores"]}
    else:
        found = {"labels": result["pred"]}
    results.append({name: np.asarray(values).tolist() for name, values in found.items()})
print(json.dumps(results))
