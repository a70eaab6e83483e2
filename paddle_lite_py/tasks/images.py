"""Any image as a viewer shows it: upright, on white, in 8-bit RGB."""

import io
import struct

import numpy as np
from PIL import ExifTags, Image

from ..framework import Error

# A3 at 600 dots an inch has 70 million.
MOST_PIXELS = 80_000_000

_WHITE = (255, 255, 255)
# By EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise Error(f"the image is {width}x{height}, and the limit is {MOST_PIXELS:,} pixels")
    if not width * height:
        raise Error(f"the image is {width}x{height}, so it has no pixels")


def viewed(image: Image.Image) -> np.ndarray:
    """[height, width, 3]. The size is checked before the image is decoded."""
    check_size(*image.size)
    # Loading a TIFF turns it upright, and removes the tag.
    image.load()
    image = _upright(image)
    if image.mode == "F" or image.mode.startswith("I"):
        image = _narrowed(image)
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _through_profile(image)
    if image.has_transparency_data:
        # Premultiplied grey converts to nothing but its plain form.
        layer = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
        image = Image.new("RGB", image.size, _WHITE)
        image.paste(layer, mask=layer)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _upright(image: Image.Image) -> Image.Image:
    """Not ImageOps.exif_transpose, which writes the other tags again, and fails on those that a camera got wrong."""
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, struct.error):
        return image
    return image if turn is None else image.transpose(turn)


def _narrowed(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip every value at 255."""
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        white = 65535.0
    else:
        # Floats and 32-bit integers have no white of their own, so it is the usual one that holds them all.
        values = np.nan_to_num(values, posinf=0)
        brightest = float(values.max())
        white = next((usual for usual in (1.0, 255.0, 65535.0) if brightest <= usual), brightest)
    grey = np.rint(np.clip(values, 0, None) * np.float32(255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def _through_profile(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    profile = io.BytesIO(image.info["icc_profile"])
    try:
        return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    except ImageCms.PyCMSError:
        # A viewer, too, passes over a profile that it cannot use.
        return image


def from_array(array: np.ndarray) -> np.ndarray:
    """A copy of grey, RGB or RGBA values, channels last, so that a result does not change with the caller's array."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.ndim != 2 and (array.ndim != 3 or array.shape[2] > 4):
        raise Error(f"the array has shape {list(array.shape)}; expected [height, width] or [height, width, 1 to 4]")
    check_size(array.shape[1], array.shape[0])
    if array.dtype.kind == "u" and array.dtype.itemsize == 2:
        array = (array >> 8).astype(np.uint8)
    elif array.dtype == bool:
        array = array * np.uint8(255)
    elif array.dtype.kind == "f" and 0 <= array.min() <= array.max() <= 1:
        array = np.rint(array * 255).astype(np.uint8)
    elif array.dtype != np.uint8:
        raise Error(f"the array is {array.dtype}; expected uint8, uint16, bool, or floats from 0 to 1")
    return array.copy() if array.shape[2:] == (3,) else viewed(Image.fromarray(array))
