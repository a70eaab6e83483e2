"""Compare what tasks.load feeds and gives with the toolkits' own code, and print the largest differences.

    python tools/compare_preprocessing.py --paddleclas FOLDER --paddledetection FOLDER --paddleseg FOLDER
    python tools/compare_preprocessing.py --paddlex CLASSIFIER DETECTOR SEGMENTER

A FOLDER is a checkout or an unpacked package; only its preprocessing is imported. With --paddlex, this interpreter
needs PaddleX, which runs the three models whole, on this runtime. The detector takes images of one size.
"""

import argparse
import copy
import importlib
import sys
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import cv2
import numpy as np
import yaml

import paddle_lite_py as pl
from paddle_lite_py import compat, express, tasks
from paddle_lite_py.tasks.config import read_config
from paddle_lite_py.tasks.exports.steps import Preprocessing

Settings = dict[str, Any]

SCRATCH = tempfile.TemporaryDirectory()
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
NORMALIZE = {"NormalizeImage": {"scale": 1 / 255, "order": "", **IMAGENET}}
FOR_CLASSES = [
    [{"ResizeImage": {"resize_short": 256}}, {"CropImage": {"size": 224}}, NORMALIZE, {"ToCHWImage": None}],
    [{"ResizeImage": {"size": 224, "interpolation": "bicubic", "backend": "pil"}}, NORMALIZE, {"ToCHWImage": None}],
    [{"ResizeImage": {"size": [160, 80]}}, NORMALIZE, {"ToCHWImage": None}],
]
SCALE, PERMUTE = {"type": "NormalizeImage", "is_scale": True, **IMAGENET}, {"type": "Permute"}
ONLY_SCALE = {"type": "NormalizeImage", "mean": [0.0] * 3, "std": [1.0] * 3, "norm_type": "none"}
FOR_BOXES = [
    [{"type": "Resize", "target_size": [320, 416], "keep_ratio": False, "interp": 2}, ONLY_SCALE, PERMUTE],
    [
        *({"type": "Resize", "target_size": [400, 667], "keep_ratio": True, "interp": 2}, SCALE),
        *(PERMUTE, {"type": "PadStride", "stride": 32}),
    ],
    [
        {"type": "Resize", "target_size": [416, 416], "keep_ratio": True, "interp": 1},
        *({"type": "Pad", "size": [416, 416], "fill_value": [114.0] * 3}, SCALE, PERMUTE),
    ],
    [{"type": "WarpAffine", "keep_res": True}, SCALE, PERMUTE],
    [{"type": "WarpAffine", "keep_res": False, "input_h": 256, "input_w": 256}, SCALE, PERMUTE],
]
FOR_MASKS = [
    [{"type": "Normalize"}],
    [{"type": "Resize", "target_size": [320, 200]}, {"type": "Normalize", **IMAGENET}],
    [{"type": "Resize", "target_size": [512, 256], "keep_ratio": True, "size_divisor": 32}, {"type": "Normalize"}],
    [{"type": "ResizeByLong", "long_size": 300}, {"type": "Padding", "target_size": [320, 304]}, {"type": "Normalize"}],
    [{"type": "ResizeByShort", "short_size": 256}, {"type": "LimitLong", "max_long": 400}, {"type": "Normalize"}],
]


def images() -> Iterator[tuple[str, np.ndarray]]:
    """The path and the RGB pixels of smooth noise, in several shapes."""
    for height, width in ((375, 500), (641, 427), (233, 701)):
        coarse = np.random.default_rng(height).integers(0, 256, (height // 6, width // 6, 3), np.uint8)
        pixels, path = cv2.resize(coarse, (width, height)), f"{SCRATCH.name}/{height}.png"
        cv2.imwrite(path, pixels[:, :, ::-1])
        yield path, pixels


def written(folder: str, config: Settings) -> Path:
    Path(folder, "inference.yml").write_text(yaml.dump(config))
    return Path(folder, "inference.yml")


def imported(folder: str, name: str, *unneeded: str) -> Any:
    """One module of a toolkit, without its packages' __init__ or the imports that preprocessing does not use."""
    sys.modules.update({each: MagicMock() for each in unneeded})
    parts = name.split(".")
    for depth in range(1, len(parts)):
        package = sys.modules[".".join(parts[:depth])] = types.ModuleType(".".join(parts[:depth]))
        package.__path__ = [str(Path(folder, *parts[:depth]))]
    return importlib.import_module(name)


def arguments(step: Settings) -> Settings:
    return {key: value for key, value in step.items() if key != "type"}


def report(title: str, steps: list[Any], pairs: list[tuple[Any, Any]]) -> None:
    names = "+".join(step.get("type") or next(iter(step)) for step in steps)
    assert all(np.shape(ours) == np.shape(theirs) for ours, theirs in pairs), f"{title} {names}: shapes differ"
    largest = max(np.abs(np.subtract(ours, theirs, dtype=float)).max() for ours, theirs in pairs)
    print(f"{title:16}{largest:9.2g} in {sum(np.size(ours) for ours, _ in pairs):9,} values  {names}", flush=True)


def paddleclas(folder: str) -> None:
    module = imported(folder, "paddleclas.deploy.python.preprocess", "paddle.vision.transforms")
    for steps in FOR_CLASSES:
        ours = Preprocessing.for_classes(read_config(written(SCRATCH.name, {"PreProcess": {"transform_ops": steps}})))
        pairs = []
        for _, pixels in images():
            theirs = pixels
            for operator in module.create_operators(steps):
                theirs = operator(theirs)
            pairs.append((ours(pixels).batch()[0], theirs))
        report("PaddleClas", steps, pairs)


def paddledetection(folder: str) -> None:
    sys.path.insert(0, str(Path(folder, "deploy", "python")))
    module = imported(folder, "preprocess", "imgaug", "imgaug.augmenters")
    for steps in FOR_BOXES:
        ours = Preprocessing.for_boxes(read_config(written(SCRATCH.name, {"Preprocess": steps})))
        pairs = []
        for path, pixels in images():
            theirs, facts = module.preprocess(
                path, [getattr(module, step["type"])(**arguments(step)) for step in steps]
            )
            sample = ours(pixels)
            pairs += [
                (sample.batch()[0], theirs),
                (sample.size, facts["im_shape"]),
                (sample.scale, facts["scale_factor"]),
            ]
        report("PaddleDetection", steps, pairs)


def paddleseg(folder: str) -> None:
    registry = sys.modules["paddleseg.cvlibs"] = MagicMock()
    registry.manager.TRANSFORMS.add_component = lambda component: component
    unneeded = "paddleseg.utils", "scipy", "scipy.ndimage", "skimage"
    module = imported(folder, "paddleseg.transforms.transforms", *unneeded)
    for steps in FOR_MASKS:
        ours = Preprocessing.for_masks(read_config(written(SCRATCH.name, {"Deploy": {"transforms": steps}})))
        theirs = module.Compose([getattr(module, step["type"])(**arguments(step)) for step in steps])
        report("PaddleSeg", steps, [(ours(rgb).batch()[0], theirs({"img": path})["img"]) for path, rgb in images()])


def both(name: str, program: pl.Program, config: Settings) -> Iterator[tuple[Any, Any, Any]]:
    """What PaddleX and we feed the model, and what each gives, for each image."""
    import paddlex

    folder = tempfile.mkdtemp(dir=SCRATCH.name)
    program.save(folder)
    written(folder, {"Global": {"model_name": name}, **copy.deepcopy(config)})
    theirs, ours, fed = paddlex.create_model(name, model_dir=folder, device="cpu"), tasks.load(folder), []
    runner = theirs._predictor.runner
    theirs._predictor.runner = lambda x: fed.append(x) or runner(x)
    for path, pixels in images():
        (result,) = theirs.predict(path)
        feeds = ours._feeds(ours._steps(pixels))
        yield list(zip([feeds[key] for key in sorted(feeds)], fed.pop(), strict=True)), ours(path), result


def with_argmax(program: pl.Program) -> pl.Program:
    """PaddleX expects a segmenter to give classes."""
    x = express.input([-1, 3, -1, -1], name="x")
    return express.build(express.op("arg_max", {"X": program(x)}, axis=1, dtype=2))


def paddlex(folders: list[str]) -> None:
    classifier, detector, segmenter = map(pl.Loader().load, folders)
    labels = [str(number) for number in range(1000)]
    for steps in FOR_CLASSES[:2]:
        config = {"PreProcess": {"transform_ops": steps}, "PostProcess": {"Topk": {"topk": 5}}}
        feeds, results = [], []
        for fed, ours, theirs in both("PP-LCNet_x1_0", classifier, config):
            feeds += fed
            results.append(([each.id for each in ours.classes], np.ravel(theirs["class_ids"])))
            results.append(([each.score for each in ours.classes], theirs["scores"]))
        report("PaddleX input", steps, feeds)
        report("  classes", steps, results)
    size = list(detector.origin_program.blocks[0].find_var("image").shape[2:])
    stretched = {"type": "Resize", "target_size": size, "keep_ratio": False, "interp": 2}
    padded = [{**stretched, "keep_ratio": True}, {"type": "Pad", "size": size, "fill_value": [114.0] * 3}]
    for steps in ([stretched, ONLY_SCALE, PERMUTE], [*padded, SCALE, PERMUTE]):
        feeds, results = [], []
        for fed, ours, theirs in both("PicoDet-S", detector, {"Preprocess": steps, "label_list": labels}):
            feeds += fed
            rows = [(box["cls_id"], box["score"], *box["coordinate"]) for box in theirs["boxes"]]
            own = np.reshape([(box.id, box.score, *box.box) for box in ours.boxes], (-1, 6))
            # Boxes whose scores tie come in any order.
            nearest = [own[np.abs(own - row).sum(1).argmin()] for row in rows]
            results += [(len(own), len(rows)), *zip(nearest, rows, strict=True)]
        report("PaddleX input", steps, feeds)
        report("  boxes", steps, results)
    for steps in FOR_MASKS[:3]:
        found = list(both("PP-LiteSeg-T", with_argmax(segmenter), {"Deploy": {"transforms": steps}}))
        report("PaddleX input", steps, [pair for fed, _, _ in found for pair in fed])
        differing = sum(np.count_nonzero(ours.mask != theirs["pred"][0]) for _, ours, theirs in found)
        print(f"  mask: {differing} of {sum(ours.mask.size for _, ours, _ in found):,} pixels differ")


def main() -> None:
    checks = {check.__name__: check for check in (paddleclas, paddledetection, paddleseg, paddlex)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for toolkit in checks:
        parser.add_argument(f"--{toolkit}", nargs=3 if toolkit == "paddlex" else None)
    compat.install()
    for toolkit, given in vars(parser.parse_args()).items():
        if given:
            checks[toolkit](given)


if __name__ == "__main__":
    main()
