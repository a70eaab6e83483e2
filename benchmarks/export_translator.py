"""Export an encoder-decoder that decodes greedily in a loop, with a KV cache and seeded weights. It needs Paddle."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle import nn

WIDTH, HEADS, LAYERS, WORDS, LONGEST = 128, 4, 2, 1000, 2048
HEAD_WIDTH = WIDTH // HEADS


def split_heads(x: Any) -> Any:
    return x.reshape([0, 0, HEADS, HEAD_WIDTH]).transpose([0, 2, 1, 3])


class Attention(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x: Any, keys: Any, values: Any) -> Any:
        scores = paddle.matmul(split_heads(self.query(x)) * HEAD_WIDTH**-0.5, keys, transpose_y=True)
        mixed = paddle.matmul(nn.functional.softmax(scores), values)
        return self.out(mixed.transpose([0, 2, 1, 3]).reshape([0, 0, WIDTH]))


class DecoderLayer(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.own, self.cross = Attention(), Attention()
        self.feed_forward = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.ReLU(), nn.Linear(4 * WIDTH, WIDTH))
        self.norms = nn.LayerList([nn.LayerNorm(WIDTH) for _ in range(3)])

    def forward(self, x: Any, memory: Any, keys: Any, values: Any) -> tuple[Any, Any, Any]:
        keys = paddle.concat([keys, split_heads(self.own.key(x))], 2)
        values = paddle.concat([values, split_heads(self.own.value(x))], 2)
        x = self.norms[0](x + self.own(x, keys, values))
        # As in most exports, the memory is projected inside the loop.
        x = self.norms[1](x + self.cross(x, split_heads(self.cross.key(memory)), split_heads(self.cross.value(memory))))
        return self.norms[2](x + self.feed_forward(x)), keys, values


class Translator(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(WORDS, WIDTH), nn.Embedding(LONGEST, WIDTH)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0.0), LAYERS)
        self.first, self.second = DecoderLayer(), DecoderLayer()
        self.logits = nn.Linear(WIDTH, WORDS)

    def forward(self, source: Any, steps: Any) -> Any:
        memory = self.encoder(self.words(source))
        start = memory[:, :1]
        keys_1, values_1 = split_heads(self.first.own.key(start)), split_heads(self.first.own.value(start))
        keys_2, values_2 = split_heads(self.second.own.key(start)), split_heads(self.second.own.value(start))
        word, sentence = source[:, :1], source[:, :1]
        step = paddle.zeros([1], "int64")
        while step < steps:
            x = self.words(word) + self.positions(step)
            x, keys_1, values_1 = self.first(x, memory, keys_1, values_1)
            x, keys_2, values_2 = self.second(x, memory, keys_2, values_2)
            word = paddle.argmax(self.logits(x), -1)
            sentence = paddle.concat([sentence, word], 1)
            step = step + 1
        return sentence


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    paddle.seed(0)
    model = Translator()
    model.eval()
    specs = [paddle.static.InputSpec([-1, -1], "int64", "source"), paddle.static.InputSpec([1], "int64", "steps")]
    paddle.jit.save(paddle.jit.to_static(model, specs, full_graph=True), str(out / "inference"))
    np.savez(out / "inputs.npz", source=np.random.default_rng(0).integers(0, WORDS, (1, 32)), steps=np.array([32]))


if __name__ == "__main__":
    main()
