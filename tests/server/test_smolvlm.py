"""A real model that sees. It takes a download and minutes of a CPU, so these tests run only once it is there:

python -m tools.models.smolvlm_to_gguf build/models/smolvlm.gguf build/models/smolvlm-projector.gguf
"""

import io
import os
import re
import signal
from pathlib import Path

import pytest
from PIL import Image, ImageDraw, ImageFont

from .harness import ROOT, assistant, chat, serve, user
from .pictures import exif, image, text

MODELS = Path(os.environ.get("REPRISE_TEST_MODELS", ROOT / "build/models"))
MODEL, PROJECTOR = MODELS / "smolvlm.gguf", MODELS / "smolvlm-projector.gguf"
FLAGS = ("--mmproj", PROJECTOR, "-t", -1)
QUESTION = "What does the sign say?"

pytestmark = pytest.mark.skipif(not (MODEL.exists() and PROJECTOR.exists()), reason=f"SmolVLM is not in {MODELS}")


def sign(turn=None, **options):
    """It is wide, so that it takes few tiles."""
    board = Image.new("RGB", (1024, 256), "white")
    ImageDraw.Draw(board).text((512, 128), "FRESH BREAD", "red", ImageFont.load_default(120), anchor="mm")
    file = io.BytesIO()
    (board if turn is None else board.transpose(turn)).save(file, "JPEG", quality=95, **options)
    return file.getvalue()


def ask(server, file, *later):
    return chat(server, [user([image(file), text(QUESTION)]), *later], max_tokens=24)


def answer(reply):
    return reply["choices"][0]["message"]["content"].strip()


@pytest.fixture
def server():
    with serve(MODEL, *FLAGS) as running:
        yield running


def test_it_answers_as_in_the_peer(server, peer):
    ours = ask(server, sign())
    with serve(MODEL, *FLAGS, program=peer) as other:
        theirs = ask(other, sign())
    assert "fresh bread" in answer(ours).lower()
    assert answer(ours) == answer(theirs)
    assert ours["usage"]["prompt_tokens"] == theirs["usage"]["prompt_tokens"]


def test_a_turned_photo_is_read_upright_and_encoded_once(server):
    photo = sign(Image.Transpose.ROTATE_90, exif=exif(6))
    first = ask(server, photo)
    assert "fresh bread" in answer(first).lower()

    second = ask(server, photo, assistant(answer(first)), user("What colour are the letters?"))
    assert "red" in answer(second).lower()
    assert server.stop(signal.SIGTERM) == 0
    server.start()
    assert answer(ask(server, photo)) == answer(first)
    tiles = re.findall(r"tile (\d+) of (\d+) encoded", server.log_text())
    assert [int(tile) for tile, _ in tiles] == list(range(1, int(tiles[0][1]) + 1))
