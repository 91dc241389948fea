"""Images for tests, and how each API takes one."""

import base64
import io

import numpy as np
from PIL import ExifTags, Image


def picture(seed, size=(192, 128), form="PNG", **options):
    noise = np.random.default_rng(seed).integers(0, 256, (8, 8, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).resize(size).save(file, form, **options)
    return file.getvalue()


def exif(orientation, byte_order=">"):
    tags = Image.Exif()
    tags.endian = byte_order
    tags[ExifTags.Base.Make] = "A camera"
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def encoded(file):
    return base64.b64encode(file).decode()


def data_url(file):
    return f"data:image/png;base64,{encoded(file)}"


def image(file_or_url):
    url = file_or_url if isinstance(file_or_url, str) else data_url(file_or_url)
    return {"type": "image_url", "image_url": {"url": url}}


def text(words):
    return {"type": "text", "text": words}
