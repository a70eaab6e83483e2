"""Export three trained models from Hugging Face, through Paddle's own layers.

Run it with Paddle 2.6.2, not this package. It also needs huggingface_hub and safetensors.
"""

import argparse
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import paddle
from huggingface_hub import hf_hub_download
from paddle import nn
from paddle.static import InputSpec
from safetensors.numpy import load_file

Weights = dict[str, np.ndarray]

_WIDTH, _HEADS, _DEPTH = 768, 12, 6
_ATTENTION = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")


def _block(activation: Callable[[paddle.Tensor], paddle.Tensor], norm_first: bool, epsilon: float) -> nn.Layer:
    block = nn.TransformerEncoderLayer(_WIDTH, _HEADS, 4 * _WIDTH, dropout=0, normalize_before=norm_first)
    block.activation = activation
    block.norm1, block.norm2 = nn.LayerNorm(_WIDTH, epsilon), nn.LayerNorm(_WIDTH, epsilon)
    return block


def _positions(ids: paddle.Tensor) -> paddle.Tensor:
    return paddle.arange(paddle.shape(ids)[1], dtype="int64")


class DistilBert(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(30522, _WIDTH), nn.Embedding(512, _WIDTH)
        self.norm = nn.LayerNorm(_WIDTH, 1e-12)
        self.blocks = nn.LayerList(_block(nn.functional.gelu, False, 1e-12) for _ in range(_DEPTH))
        self.pre_classifier, self.classifier = nn.Linear(_WIDTH, _WIDTH), nn.Linear(_WIDTH, 2)

    def forward(self, input_ids: paddle.Tensor) -> paddle.Tensor:
        x = self.norm(self.words(input_ids) + self.places(_positions(input_ids)))
        for block in self.blocks:
            x = block(x)
        return self.classifier(nn.functional.relu(self.pre_classifier(x[:, 0])))


class DistilGpt2(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(50257, _WIDTH), nn.Embedding(1024, _WIDTH)
        self.norm = nn.LayerNorm(_WIDTH)
        gelu = partial(nn.functional.gelu, approximate=True)
        self.blocks = nn.LayerList(_block(gelu, True, 1e-5) for _ in range(_DEPTH))

    def forward(self, input_ids: paddle.Tensor) -> paddle.Tensor:
        positions = _positions(input_ids)
        mask = (positions.unsqueeze(0) > positions.unsqueeze(1)).astype("float32") * -1e9
        x = self.words(input_ids) + self.places(positions)
        for block in self.blocks:
            x = block(x, mask)
        return paddle.matmul(self.norm(x), self.words.weight, transpose_y=True)


def _renamed(weights: Weights, names: dict[str, str], transpose: bool) -> Weights:
    """`names` maps a layer of ours to theirs. Torch's linear layers store [outputs, inputs]."""
    renamed = {}
    for ours, theirs in names.items():
        weight = weights[f"{theirs}.weight"]
        renamed[f"{ours}.weight"] = weight.T if transpose else weight
        renamed[f"{ours}.bias"] = weights[f"{theirs}.bias"]
    return renamed


def resnet50(weights: Weights) -> tuple[nn.Layer, Weights]:
    state = {
        name.replace("running_mean", "_mean").replace("running_var", "_variance"): w for name, w in weights.items()
    }
    return paddle.vision.models.resnet50(), state | {"fc.weight": weights["fc.weight"].T}


def distilbert(weights: Weights) -> tuple[nn.Layer, Weights]:
    names = {"norm": "distilbert.embeddings.LayerNorm", "pre_classifier": "pre_classifier", "classifier": "classifier"}
    parts = dict(zip(_ATTENTION, ("attention.q_lin", "attention.k_lin", "attention.v_lin"), strict=True))
    parts |= {"self_attn.out_proj": "attention.out_lin", "linear1": "ffn.lin1", "linear2": "ffn.lin2"}
    parts |= {"norm1": "sa_layer_norm", "norm2": "output_layer_norm"}
    for at in range(_DEPTH):
        names |= {
            f"blocks.{at}.{ours}": f"distilbert.transformer.layer.{at}.{theirs}" for ours, theirs in parts.items()
        }
    state = _renamed(weights, names, transpose=True)
    state["words.weight"] = weights["distilbert.embeddings.word_embeddings.weight"]
    state["places.weight"] = weights["distilbert.embeddings.position_embeddings.weight"]
    return DistilBert(), state


def distilgpt2(weights: Weights) -> tuple[nn.Layer, Weights]:
    weights = {name.removeprefix("transformer."): each for name, each in weights.items()}
    parts = {"self_attn.out_proj": "attn.c_proj", "linear1": "mlp.c_fc", "linear2": "mlp.c_proj"}
    parts |= {"norm1": "ln_1", "norm2": "ln_2"}
    names, state = {"norm": "ln_f"}, {"words.weight": weights["wte.weight"], "places.weight": weights["wpe.weight"]}
    for at in range(_DEPTH):
        names |= {f"blocks.{at}.{ours}": f"h.{at}.{theirs}" for ours, theirs in parts.items()}
        for kind in ("weight", "bias"):
            thirds = np.split(weights[f"h.{at}.attn.c_attn.{kind}"], 3, axis=-1)
            state |= {f"blocks.{at}.{ours}.{kind}": third for ours, third in zip(_ATTENTION, thirds, strict=True)}
    return DistilGpt2(), state | _renamed(weights, names, transpose=False)


_IMAGE = InputSpec([None, 3, 224, 224], "float32", "x")
_IDS = InputSpec([None, None], "int64", "input_ids")
_DISTILBERT = "distilbert/distilbert-base-uncased"
# For each: its repository, its builder, its input, and the repository of its tokenizer.
MODELS = {
    "resnet50": ("timm/resnet50.a1_in1k", resnet50, _IMAGE, None),
    "distilbert": (f"{_DISTILBERT}-finetuned-sst-2-english", distilbert, _IDS, _DISTILBERT),
    "distilgpt2": ("distilbert/distilgpt2", distilgpt2, _IDS, "distilbert/distilgpt2"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    args = parser.parse_args()

    for name in args.models:
        repository, build, spec, tokenizer = MODELS[name]
        model, state = build(load_file(hf_hub_download(repository, "model.safetensors")))
        model.set_state_dict({key: np.ascontiguousarray(state[key]) for key in model.state_dict()})
        model.eval()
        paddle.jit.save(model, str(args.out / name / "inference"), [spec])
        if tokenizer:
            shutil.copyfile(hf_hub_download(tokenizer, "tokenizer.json"), args.out / name / "tokenizer.json")


if __name__ == "__main__":
    main()
