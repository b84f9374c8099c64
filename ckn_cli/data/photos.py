"""The one photo reader: any usual file becomes upright 8-bit RGB, or a message that says what is wrong with it."""

import io
import struct
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from ckn_cli.errors import CknError
from ckn_cli.resources import require_memory

MAX_PIXELS = 250_000_000
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000")
BYTES_PER_PIXEL = 16  # the decoded photo and the copies made in converting it
USUAL_WHITES = (1, 255, 65535)
TURN_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow's own limit lies below today's largest cameras, and its warnings name no file.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.")


class BadPhoto(CknError):
    """A photo that is missing, cut, too large or no photo at all."""


class Photo(NamedTuple):
    image: Image.Image  # upright RGB, perhaps smaller than the original
    size: tuple[int, int]  # width and height of the upright original


def read_photo(path: Path, side: int | None = None) -> Photo:
    """Read a photo by its content, whatever its name. It may come back reduced, but to no less than `side` a side."""
    try:
        if not path.is_file():
            raise CknError("not a plain file" if path.exists() else "no such file")
        with Image.open(path, formats=FORMATS) as image:
            return _decode(image, side)
    except UnidentifiedImageError as error:
        cause = "not a photo in a known format" if path.stat().st_size else "the file is empty"
        raise BadPhoto(f"{path}: {cause}") from error
    except (CknError, Image.DecompressionBombError) as error:
        raise BadPhoto(f"{path}: {error}") from error
    except (OSError, ValueError, SyntaxError, EOFError, LookupError, TypeError, RuntimeError, struct.error) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise BadPhoto(f"{path}: {cause}") from error


def _decode(image: Image.Image, side: int | None) -> Photo:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise CknError(f"it has {width * height:,} pixels ({width}x{height}), and the limit is {MAX_PIXELS:,}")
    if side:
        image.draft(None, (side, side))
    require_memory(BYTES_PER_PIXEL * image.width * image.height, "decoding it")
    image.load()
    # Read after loading, which turns a TIFF upright and removes its tag.
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    image = _to_rgb(image)
    if side and (factor := min(image.size) // (2 * side)) > 1:
        image = image.reduce(factor)
    if orientation in TURN_BY_ORIENTATION:
        image = image.transpose(TURN_BY_ORIENTATION[orientation])
    return Photo(image, (height, width) if orientation in (5, 6, 7, 8) else (width, height))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_to_bytes(np.asarray(image)))
    elif image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _apply_profile(image)
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _apply_profile(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    try:
        profile = io.BytesIO(image.info["icc_profile"])
        return ImageCms.profileToProfile(image, profile, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    except ImageCms.PyCMSError as error:
        raise CknError(f"its colour profile is damaged ({error})") from error


def _to_bytes(samples: np.ndarray) -> np.ndarray:
    """Scale deep samples to 0..255 without clipping. White is the usual value just above them, or else their peak."""
    values = samples.astype(np.float32)
    finite = np.isfinite(values)
    low, peak = float(values.min(where=finite, initial=0)), float(values.max(where=finite, initial=0))
    white = next((usual for usual in USUAL_WHITES if usual / 8 < peak <= usual), peak)
    np.nan_to_num(values, copy=False, nan=low, neginf=low, posinf=white)
    scale = 255 / (white - low or 1)
    values *= scale
    values += 0.5 - low * scale
    return values.astype(np.uint8)
