"""Train the line recogniser in models/ocr on rendered text, export it, and measure it.

Needs paddlepaddle 2.6.2, Pillow, and the DejaVu, Liberation and FreeFont families.
"""

import argparse
import functools
import itertools
import random
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import paddle
from paddle import nn
from paddle.base.proto import framework_pb2
from PIL import Image, ImageDraw, ImageFilter, ImageFont

# Class 0 is CTC's blank, and class i is ALPHABET[i - 1].
ALPHABET = "".join(map(chr, range(32, 127)))
HEIGHT, STRIDE = 32, 4
TRAIN_WIDTH, TEST_WIDTH, BATCH = 192, 384, 16
FAMILIES = ("DejaVuS", "Liberation", "Free")
DEMO_TEXT = "Hello from paddle-lite-py: 6 * 7 = 42!"

load_font = functools.cache(functools.partial(ImageFont.truetype, layout_engine=ImageFont.Layout.BASIC))


@functools.cache
def advance(font: ImageFont.FreeTypeFont, character: str) -> float:
    return font.getlength(character)


def split_words() -> tuple[list[str], list[str]]:
    """Prose for training and for testing: Python's own help topics, with no distinct paragraph in both."""
    paragraphs = sorted({" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")})
    random.Random(0).shuffle(paragraphs)

    def words(chosen: list[str]) -> list[str]:
        # Rules of tables and headings are long runs of one character.
        return [w for text in chosen for w in text.split() if w.isascii() and len(w) < min(16, 3 * len(set(w)) + 1)]

    held_out = len(paragraphs) // 10
    return words(paragraphs[held_out:]), words(paragraphs[:held_out])


def prose(rng: random.Random, words: list[str]) -> str:
    start = rng.randrange(len(words) - 30)
    return rng.choices([str, str.title, str.upper], [8, 1, 1])[0](" ".join(words[start : start + 30]))


def gibberish(rng: random.Random) -> str:
    pools = rng.choices([ALPHABET[1:], "0123456789"], [6, 1], k=30)
    return " ".join("".join(rng.choices(pool, k=rng.randint(1, 9))) for pool in pools)


def render(rng: random.Random, fonts: list[str], text: str, width: int) -> tuple[np.ndarray, str]:
    """As much of `text` as fits in `width` pixels, in a drawn style: the image in [0, 1], and what it shows."""
    font = load_font(rng.choice(fonts), rng.randint(20, 28))
    canvas_width, left = round(width / rng.uniform(0.9, 1.3)), rng.randint(1, 8)
    room = (canvas_width - left - 2) * (1 if rng.random() < 0.9 else rng.uniform(0.3, 1))
    text = text[: sum(end <= room for end in itertools.accumulate(advance(font, c) for c in text))].strip()
    image = Image.new("L", (canvas_width, HEIGHT), rng.randint(170, 255))
    baseline = round(HEIGHT / 2 + 0.28 * font.size) + rng.randint(-2, 2)
    ImageDraw.Draw(image).text((left, baseline), text, fill=rng.randint(0, 80), font=font, anchor="ls")
    image = image.resize((width, HEIGHT), Image.Resampling.BILINEAR)
    if rng.random() < 0.3:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 0.9)))
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, rng.choice([0, 0, 4, 10]), (HEIGHT, width))
    return (np.clip(np.asarray(image) + noise, 0, 255) / 255).astype("float32"), text


def convolution(inputs: int, outputs: int, kernel: object, **options: object) -> nn.Layer:
    conv = nn.Conv2D(inputs, outputs, kernel, bias_attr=False, **options)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs), nn.ReLU())


class Recogniser(nn.Layer):
    """[batch, 1, 32, width] -> [batch, width / 4, classes]. It gives logits in training, else probabilities."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            convolution(1, 16, 5, stride=2, padding=2),
            convolution(16, 40, 3, stride=2, padding=1),
            convolution(40, 48, 3, padding=1),
            nn.MaxPool2D((2, 1), (2, 1)),
            convolution(48, 128, (4, 3), padding=(0, 1)),
            convolution(128, 128, (1, 3), padding=(0, 1)),
            convolution(128, 128, (1, 3), padding=(0, 2), dilation=(1, 2)),
        )
        self.classify = nn.Linear(128, len(ALPHABET) + 1)

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        logits = self.classify(self.features(x).squeeze(2).transpose([0, 2, 1]))
        return logits if self.training else nn.functional.softmax(logits)


def train(model: Recogniser, fonts: list[str], words: list[str], steps: int) -> None:
    rng, start = random.Random(1), time.monotonic()
    schedule = paddle.optimizer.lr.OneCycleLR(5e-3, steps, end_learning_rate=1e-5, phase_pct=0.1)
    optimizer = paddle.optimizer.AdamW(schedule, parameters=model.parameters(), weight_decay=0.05)
    frames = paddle.full([BATCH], TRAIN_WIDTH // STRIDE, "int64")
    for step in range(steps):
        texts = [prose(rng, words) if index % 2 else gibberish(rng) for index in range(BATCH)]
        images, texts = zip(*(render(rng, fonts, text, TRAIN_WIDTH) for text in texts), strict=True)
        labels = np.zeros((BATCH, max(map(len, texts))), "int32")
        for row, text in zip(labels, texts, strict=True):
            row[: len(text)] = [ALPHABET.index(character) + 1 for character in text]
        logits = model(paddle.to_tensor(np.stack(images)[:, None])).transpose([1, 0, 2])
        lengths = paddle.to_tensor([len(text) for text in texts], "int64")
        loss = nn.functional.ctc_loss(logits, paddle.to_tensor(labels), frames, lengths)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {float(loss):.3f}, {time.monotonic() - start:.0f} s", flush=True)


def export(model: Recogniser, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        paddle.jit.save(model, f"{scratch}/ocr", [paddle.static.InputSpec([None, 1, HEIGHT, None], "float32", "x")])
        program = framework_pb2.ProgramDesc.FromString(Path(scratch, "ocr.pdmodel").read_bytes())
        (folder / "params").write_bytes(Path(scratch, "ocr.pdiparams").read_bytes())
    for op in program.blocks[0].ops:
        # Call stacks hold the paths of the machine that trained the model.
        kept = [attr for attr in op.attrs if attr.name != "op_callstack"]
        del op.attrs[:]
        op.attrs.extend(kept)
    (folder / "model").write_bytes(program.SerializeToString())


def write_demo_line(fonts: list[str], folder: Path) -> None:
    font = load_font(next(path for path in fonts if path.endswith("DejaVuSans.ttf")), 24)
    image = Image.new("L", (round(font.getlength(DEMO_TEXT)) + 12, HEIGHT), 255)
    ImageDraw.Draw(image).text((6, 23), DEMO_TEXT, fill=0, font=font, anchor="ls")
    np.save(folder / "line.npy", np.asarray(image))


def edit_distance(a: str, b: str) -> int:
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
    return row[-1]


def measure(model: Recogniser, name: str, fonts: list[str], texts: list[str]) -> None:
    rng, errors, characters = random.Random(2), [], 0
    for text in texts:
        image, shown = render(rng, fonts, text, TEST_WIDTH)
        best = model(paddle.to_tensor(image[None, None])).numpy()[0].argmax(-1)
        errors.append(edit_distance("".join(ALPHABET[c - 1] for c, _ in itertools.groupby(best) if c), shown))
        characters += len(shown)
    print(
        f"{name}: {len(texts)} lines, {characters} characters, "
        f"{1 - sum(errors) / characters:.2%} of characters and {errors.count(0) / len(texts):.1%} of lines right"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fonts", type=Path, default=Path("/usr/share/fonts/truetype"))
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "ocr")
    parser.add_argument("--steps", type=int, default=4000)
    options = parser.parse_args()
    fonts = sorted(str(path) for path in options.fonts.rglob("*.ttf") if path.name.startswith(FAMILIES))
    if not fonts:
        parser.error(f"{options.fonts} holds no DejaVu, Liberation or FreeFont font")
    options.output.mkdir(parents=True, exist_ok=True)
    write_demo_line(fonts, options.output)
    train_words, test_words = split_words()
    paddle.seed(0)
    model = Recogniser()
    train(model, fonts, train_words, options.steps)
    model.eval()
    export(model, options.output)
    rng = random.Random(3)
    measure(model, "prose", fonts, [prose(rng, test_words) for _ in range(1000)])
    measure(model, "random characters", fonts, [gibberish(rng) for _ in range(1000)])


if __name__ == "__main__":
    main()
