import io
from itertools import pairwise

import pytest
from PIL import Image

from gembridge.sources.formats.pieces import MOST_PIECES, tiles
from gembridge.sources.read import read
from tests.sources.samples import picture, policy, saved, stream


def pieces(data):
    return list(read([stream(data, "a")], policy()))


def opened(document):
    return Image.open(io.BytesIO(document.data))


def animation(form, count, **options):
    frames = [Image.new("RGB", (8, 8), (10 * number, 0, 0)) for number in range(count)]
    return saved(
        lambda file: frames[0].save(file, form, save_all=True, append_images=frames[1:], lossless=True, **options)
    )


@pytest.mark.parametrize(
    "size", [(1440, 20_000), (20_000, 1440), (3840, 1080), (30, 9000), (1440, 100_000), (1024, 2561)]
)
def test_tiles_cover_a_long_picture_in_order_and_none_would_be_cut_again(size):
    boxes, axis = tiles(*size, MOST_PIECES), size[1] > size[0]
    assert (boxes[0][:2], boxes[-1][2:]) == ((0, 0), size) and 1 < len(boxes) <= MOST_PIECES
    assert all(before[axis] < after[axis] <= before[2 + axis] - 100 for before, after in pairwise(boxes))
    assert {len(tiles(right - left, bottom - top, MOST_PIECES)) for left, top, right, bottom in boxes} == {1}


@pytest.mark.parametrize("size", [(1170, 2532), (3440, 1440), (600, 40), (6000, 4000)])
def test_a_phone_screenshot_a_banner_and_a_photo_stay_whole(size):
    assert tiles(*size, MOST_PIECES) == [(0, 0, *size)]


def test_a_tall_picture_gives_its_tiles_and_loses_nothing():
    image = Image.linear_gradient("L").resize((10, 3000))
    sent = pieces(saved(lambda file: image.save(file, "PNG")))
    assert [opened(tile).tobytes() for tile in sent] == [image.crop(box).tobytes() for box in tiles(10, 3000, 9)]
    assert [(tile.label, tile.piece.number, tile.partly_read) for tile in sent] == [("a", n, False) for n in (1, 2, 3)]
    assert sent[1].piece.caption.startswith("tile 2 of 3, pixel rows 957-2043 of one 10x3000 picture")


def test_what_is_beyond_the_last_tile_is_said():
    sent = pieces(picture(size=(1, 100_000), mode="1"))
    assert len(sent) == MOST_PIECES and sent[0].partly_read and "of its 100,000 pixels" in sent[0].warnings[0]


@pytest.mark.parametrize("form", ["GIF", "PNG", "WEBP"])
def test_an_animation_gives_frames_from_first_to_last_and_says_so(form):
    sent = pieces(animation(form, 22))
    assert [opened(frame).convert("RGB").getpixel((0, 0))[0] for frame in sent] == list(range(0, 211, 30))
    assert sent[1].piece.caption == "frame 4 of 22 of one animation"
    assert [frame.warnings for frame in sent[:2]] == [("a: only a sample of 8 of its 22 frames were sent.",), ()]
    assert [frame.partly_read for frame in pieces(animation(form, 3))] == [False] * 3


@pytest.mark.parametrize("form", ["PNG", "GIF", "TIFF"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_picture_that_is_cut_short_gives_the_frames_that_it_has(form):
    data = animation(form, 4)
    sent = pieces(data[: len(data) * 3 // 4 - 9])
    assert 0 < len(sent) < 4 and sent[0].partly_read


def test_a_tiff_gives_its_pages_but_no_thumbnail():
    first, thumbnail, second = (Image.new("L", (size, size)) for size in (20, 4, 30))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    sent = pieces(saved(lambda file: first.save(file, "TIFF", save_all=True, append_images=[thumbnail, second])))
    assert [(opened(page).width, page.piece.caption) for page in sent] == [
        (20, "page 1 of 2 of one document"),
        (30, "page 2 of 2 of one document"),
    ]
