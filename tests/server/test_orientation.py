"""A photo is read upright, as its EXIF data says. Pillow's reading of that data is the reference."""

import io
import random
import struct
import zlib

import pytest
from PIL import ExifTags, Image, ImageOps

from tools.models.make_projector import write_projector

from .harness import EXACT, MESSAGES, RESPONSES, chat, complete, serve, user
from .pictures import data_url, encoded, exif, image, picture, text

FORMS = {"JPEG": {"subsampling": 0}, "PNG": {}, "WEBP": {"lossless": True}}
EXIF_MARK = b"Exif\0\0"
# Two JPEG decoders differ in the last bit of some pixels.
CLOSE = {"JPEG": 0.02, "PNG": 1e-3, "WEBP": 1e-3}


@pytest.fixture(scope="module")
def server(tiny_model, tmp_path_factory):
    model = tiny_model("qwen35", "--mute-gelu", "--mtp")
    projector = tmp_path_factory.mktemp("projector") / "projector.gguf"
    write_projector(model, projector)
    with serve(model, "--mmproj", projector, *EXACT) as running:
        yield running


def photo(form, data=b""):
    return picture(1, (160, 96), form, exif=data, **FORMS[form])


def upright(file):
    turned = io.BytesIO()
    ImageOps.exif_transpose(Image.open(io.BytesIO(file))).save(turned, "BMP")
    return turned.getvalue()


def seen(server, file):
    """The prompt's length, and the log-probabilities of the likeliest tokens."""
    reply = complete(
        server, {"prompt_string": "<__media__>?", "multimodal_data": [encoded(file)]}, n_predict=1, n_probs=10
    )
    return [
        reply["tokens_evaluated"],
        *(top["logprob"] for top in reply["completion_probabilities"][0]["top_logprobs"]),
    ]


@pytest.mark.parametrize("form", FORMS)
def test_all_eight_orientations_are_read_upright_in_both_byte_orders(server, form):
    others = []
    for value in range(1, 9):
        files = [photo(form, exif(value, order)) for order in "<>"]
        expected = pytest.approx(seen(server, upright(files[0])), abs=CLOSE[form])
        assert expected not in others
        for file in files:
            assert seen(server, file) == expected
        others.append(seen(server, files[0]))


def test_exif_data_is_found_where_other_programs_put_it(server):
    data = exif(6)
    tiff = data.removeprefix(EXIF_MARK)
    jpeg, png = photo("JPEG"), photo("PNG")

    def segment(kind, content):
        return bytes([0xFF, kind]) + struct.pack(">H", len(content) + 2) + content

    xmp_and_comment = segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x/>") + segment(0xFE, segment(0xE1, exif(3)))
    chunk = struct.pack(">I", len(tiff)) + b"eXIf" + tiff + struct.pack(">I", zlib.crc32(b"eXIf" + tiff))
    as_long = EXIF_MARK + b"MM\0*" + struct.pack(">IHHHIII", 8, 1, ExifTags.Base.Orientation, 4, 1, 6, 0)
    files = [
        ("JPEG", jpeg[:2] + xmp_and_comment + b"\xff" + segment(0xE1, data) + jpeg[2:]),
        ("JPEG", photo("JPEG", as_long)),
        ("PNG", png[:-12] + chunk + png[-12:]),  # after the pixels
        ("WEBP", photo("WEBP", EXIF_MARK + data)),  # Pillow removes only one mark
    ]
    for form, file in files:
        assert seen(server, file) == pytest.approx(seen(server, upright(photo(form, data))), abs=CLOSE[form])


@pytest.mark.parametrize("form", FORMS)
def test_damaged_exif_data_is_ignored(server, form):
    data = exif(6)
    far_directory = data[:10] + b"\xff" * 4 + data[14:]
    cut = [data[:size] for size in random.Random(1).sample(range(len(EXIF_MARK), data.index(b"\x01\x12") + 8), 4)]
    plain = pytest.approx(seen(server, photo(form)), abs=1e-3)
    for damaged in (exif(0), exif(9), data.replace(b"MM", b"XX"), far_directory, *cut):
        assert seen(server, photo(form, damaged)) == plain


def test_every_api_sees_the_upright_picture(server):
    def replies(file):
        source = {"type": "base64", "media_type": "image/png", "data": encoded(file)}
        blocks = [user([{"type": "image", "source": source}, text("?")])]
        parts = [user([{"type": "input_image", "image_url": data_url(file)}, {"type": "input_text", "text": "?"}])]
        completion = chat(server, [user([image(file), text("?")])], max_tokens=12)
        message = server.post(MESSAGES, {"messages": blocks, "max_tokens": 12, "temperature": 0})
        response = server.post(RESPONSES, {"input": parts, "max_output_tokens": 12, "temperature": 0})
        return (
            completion["choices"][0]["message"],
            [block.get("thinking", block.get("text")) for block in message["content"]],
            [item["content"] for item in response["output"]],
        )

    file = photo("PNG", exif(6))
    for turned, expected, sideways in zip(replies(file), replies(upright(file)), replies(photo("PNG")), strict=True):
        assert turned == expected != sideways
