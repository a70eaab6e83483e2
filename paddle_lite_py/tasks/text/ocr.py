"""The public face of OCR."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ...framework import Error
from ...runtime import Runtime
from ..documents import Source, each_result, only_sheet
from ..models import ModelName, open_model
from .characters import Keys
from .detection import Detector
from .orientation import Orientation
from .page import Page
from .reader import Reader
from .recognition import Recogniser

DEFAULT_DET, DEFAULT_REC = "PaddlePaddle/PP-OCRv5_mobile_det", "PaddlePaddle/PP-OCRv5_mobile_rec"


def _listed(names: Any) -> Sequence[ModelName]:
    if names is None:
        return []
    return names if isinstance(names, list | tuple) else [names]


class OCR:
    """Reads the text of images and PDFs with PP-OCR's models. Several threads may use one at once.

    A model is a folder, an archive or the name of a Hugging Face repository. `det` and `rec` are PP-OCRv5's mobile pair
    by default. `cls` is an orientation classifier for lines or for pages, or a list of one of each. `keys` is the
    recogniser's dictionary file, or a list of its characters. Settings left as None come from `Runtime`.
    """

    def __init__(
        self,
        det: ModelName | None = None,
        rec: ModelName | None = None,
        threads: int | None = None,
        *,
        cls: ModelName | Sequence[ModelName] | None = None,
        keys: Keys | None = None,
        device: str | None = None,
        precision: str | None = None,
    ) -> None:
        with Runtime(device, threads, precision) as settings:
            workers = settings.threads
            with open_model(DEFAULT_DET if det is None else det, "--det (det= in Python)") as model:
                detector = Detector(model)
            with open_model(DEFAULT_REC if rec is None else rec, "--rec (rec= in Python)") as model:
                recogniser = Recogniser(model, keys, workers)
            orientations: dict[bool, Orientation] = {}
            for name in _listed(cls):
                with open_model(name, "--cls (cls= in Python)") as model:
                    orientation = Orientation(model, workers)
                if orientations.setdefault(orientation.is_for_pages, orientation) is not orientation:
                    raise Error(f"{name}: give at most one orientation classifier for lines, and one for pages")
        self._read = Reader(detector, recogniser, workers, orientations.get(False), orientations.get(True))

    def __call__(self, image: Source) -> Page:
        """Read one image: a path, the bytes of a file, a PIL image, or an array of grey, RGB or RGBA pixels."""
        return self._read(only_sheet(image, "read it with pages()"))

    def pages(
        self, sources: Source | Iterable[Source], on_error: Callable[[Error], object] | None = None
    ) -> Iterator[Page]:
        """Read each page of a file, a folder, or a list of them, one at a time.

        A file or a page that cannot be read raises. With `on_error`, that gets the error instead, and the rest go on.
        """
        return each_result(sources, self._read, on_error)
