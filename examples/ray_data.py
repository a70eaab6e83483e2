"""Read line images with Ray Data: python examples/ray_data.py models/ocr LINE.npy...

It starts a local Ray, or joins the cluster at RAY_ADDRESS. The workers need paddle-lite-py, but not the model's files.
"""

import io
import sys
from itertools import groupby

import numpy as np
import ray

import paddle_lite_py as pl


class LineReader:
    """Ray makes one of these in each actor, from the pickled predictor."""

    def __init__(self, predictor: pl.Predictor) -> None:
        self.predictor = predictor

    def __call__(self, batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        lines = [np.load(io.BytesIO(content)) for content in batch["bytes"]]
        width = max(line.shape[1] for line in lines)
        pixels = np.stack([np.pad(line, [(0, 0), (0, width - line.shape[1])], "edge") for line in lines])
        (probabilities,) = self.predictor.run([pixels[:, None] / np.float32(255)])
        texts = ["".join(chr(31 + best) for best, _ in groupby(row) if best) for row in probabilities.argmax(-1)]
        return {"path": batch["path"], "text": np.array(texts, object)}


if __name__ == "__main__":
    model, *paths = sys.argv[1:]
    ray.init(include_dashboard=False)
    results = ray.data.read_binary_files(paths, include_paths=True).map_batches(
        LineReader,
        fn_constructor_args=[pl.Predictor(model, threads=1)],
        batch_size=32,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=64),
    )
    for row in results.iter_rows():
        print(f"{row['path']}: {row['text']}")
