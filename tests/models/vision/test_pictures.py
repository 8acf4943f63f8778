"""From what a camera or a file holds to the pixels that a reader gets."""

import base64
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edge_decide import RequestError, journal, limits
from edge_decide.inputs import blank_pictures
from edge_decide.inputs.pictures import decoded
from edge_decide.request.frames import parse_frames, read_frame
from edge_decide.request.request import parse_request
from scenes import in_base64, part, saved

SIZE = (32, 16)
SCENE = np.zeros((96, 128, 3), np.uint8)
SCENE[:48, :64], SCENE[:48, 64:], SCENE[48:, :32] = (200, 40, 40), (40, 200, 40), (40, 40, 200)
GREY = np.asarray(Image.fromarray(SCENE).convert("L"))


def read(frames):
    return decoded(parse_frames(frames), SIZE)


def gap(first, second):
    return np.abs(read(first)[0].astype(int) - read(second)[0]).mean()


def refusal(frames):
    with pytest.raises(RequestError) as caught:
        read(frames)
    return caught.value


def claiming(width, height):
    """A small PNG whose header gives this size."""
    data = saved(SCENE)
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


SAME = {
    "in a list": [SCENE],
    "in a stack": SCENE[None],
    "by columns": np.asfortranarray(SCENE),
    "with a fourth channel": np.dstack([SCENE, np.zeros((96, 128), np.uint8)]),
    "png": saved(SCENE),
    "png in an array": np.frombuffer(saved(SCENE), np.uint8),
    "png in a column": np.frombuffer(saved(SCENE), np.uint8)[:, None],
    "a palette": saved(Image.fromarray(SCENE).quantize()),
    "base64": in_base64(SCENE),
    "base64 in lines": base64.encodebytes(saved(SCENE)).decode(),
    "a data url": f"data:image/png;base64,{in_base64(SCENE)}",
    "clear over white": saved(
        np.where(
            SCENE.any(2, keepdims=True), np.insert(SCENE, 3, 255, 2), np.uint8([255] * 3 + [0])
        )
    ),
}
NEARLY = {
    "jpeg": saved(SCENE, "JPEG"),
    "progressive": saved(SCENE, "JPEG", progressive=True),
    "cmyk": saved(Image.fromarray(SCENE).convert("CMYK"), "JPEG"),
    "smaller": SCENE[::2, ::2],
    "larger and wider": saved(SCENE.repeat(9, 0).repeat(13, 1), "JPEG"),
}


@pytest.mark.parametrize("name", [*SAME, *NEARLY])
def test_a_picture_is_the_same_however_it_comes(name):
    assert gap(SCENE, (SAME | NEARLY)[name]) <= (0 if name in SAME else 3)


def test_grey_is_the_same_in_any_depth():
    in_colour = np.dstack([GREY] * 3)
    for each in (GREY, GREY[..., None], saved(GREY), saved(GREY.astype(np.uint16) * 257)):
        assert gap(in_colour, each) == 0
    assert blank_pictures.is_grey(read(saved(in_colour, "JPEG"))[0])
    assert not blank_pictures.is_grey(read(SCENE)[0])


STORED_AS = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("tag", STORED_AS)
def test_the_exif_tag_turns_it_upright(tag, kind):
    exif, stored = Image.Exif(), STORED_AS[tag](SCENE)
    exif[0x0112] = tag
    assert gap(SCENE, saved(stored, kind, exif=exif)) < 3 < 20 < gap(SCENE, saved(stored, kind))


BAD = {
    "a path": ("/etc/passwd.png", "bad_picture", "No path is ever opened"),
    "a path that is base64": ("/etc/passwd1", "bad_picture", "no PNG or JPEG"),
    "not ascii": ("bild ä", "bad_picture", "not base64"),
    "empty": ("", "bad_picture", "no PNG or JPEG"),
    "null": ([None], "bad_picture", "the frame is None"),
    "an object": ({"path": "a.png"}, "bad_picture", "Give a PNG or JPEG"),
    "nested numbers": ([[1, 2], [3, 4]], "bad_picture", "frame 0"),
    "a gif": (saved(SCENE, "GIF"), "bad_picture", "no PNG or JPEG"),
    "half a png": (saved(SCENE)[:200], "bad_picture", "cut short"),
    "half a jpeg": ([SCENE, saved(SCENE, "JPEG")[:800]], "bad_picture", "frame 1 is damaged"),
    "floats": (SCENE / 255, "bad_picture", "float64"),
    "channels first": (SCENE.transpose(2, 0, 1), "bad_picture", "[3, 96, 128]"),
    "no pixels": (SCENE[:0], "bad_picture", "shape"),
    "a bomb": (claiming(60_000, 60_000), "picture_too_large", "3600000000 pixels"),
    "bombs that add up": ([claiming(3000, 3000)] * 2, "picture_too_large", "frame 1"),
    "a huge array": (np.broadcast_to(np.uint8(0), (10**5, 10**5)), "picture_too_large", "pixels"),
    "too many": ([SCENE] * 17, "too_many", "17 entries"),
}


@pytest.mark.parametrize("name", BAD)
def test_what_cannot_be_read_is_refused(name):
    frames, code, words = BAD[name]
    error = refusal(frames)
    assert error.code == code
    assert words in error.message


def test_a_file_is_refused_by_its_size_or_absence(tmp_path):
    (large := tmp_path / "large.png").write_bytes(saved(SCENE).ljust(limits.FRAME_BYTES + 1))
    for path, code in (
        (large, "picture_too_large"),
        (tmp_path / "a", "no_picture"),
        (tmp_path, "no_picture"),
    ):
        with pytest.raises(RequestError, match=path.name) as caught:
            read_frame(path)
        assert caught.value.code == code


TAGGED = Image.Exif()
TAGGED.update({0x0112: 6, 0x010F: "maker", 0x011A: 72.0})


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.sampled_from(["PNG", "JPEG"]), st.dictionaries(st.integers(8, 299), st.integers(0, 255)))
def test_damage_is_refused_or_read_and_never_misread_in_a_png(kind, changes):
    whole = saved(SCENE, kind, exif=TAGGED)
    data = bytes(changes.get(at, byte) for at, byte in enumerate(whole))
    try:
        [pixels] = read(data)
    except RequestError:
        return
    assert pixels.shape == (16, 32, 3)
    assert kind == "JPEG" or gap(whole, data) == 0


def test_an_odd_tag_beside_the_orientation_does_no_harm():
    whole = saved(np.rot90(SCENE), "JPEG", exif=TAGGED)
    resolution = b"\x01\x1a\x00\x05"
    assert whole.count(resolution) == 1
    assert gap(SCENE, whole.replace(resolution, b"\x01\x1a\x00\x02")) < 3  # now it is a text


def test_a_request_keeps_its_frames_through_the_journal():
    pixels = SCENE.copy()
    request = parse_request({"frames": [pixels, saved(SCENE, "JPEG")]})
    pixels[:] = 0  # as a camera's driver reuses its buffer
    again = parse_request(journal.fields_of(request))
    assert again.situation.is_empty
    assert again.frames[1] == request.frames[1]
    assert gap(again.frames[0], SCENE) == 0


def test_a_blank_picture_is_strange_unless_training_had_its_like():
    rng = np.random.default_rng(0)

    def flat(colour, noise=0):
        return (colour + rng.normal(0, noise, (48, 64, 3))).clip(0, 255).astype(np.uint8)

    parts = [part("across", rng) for _ in range(50)]
    known = blank_pictures.plain_looks([*parts, flat([200, 20, 20], 10)])
    blank = [flat(0), flat(3, 3), flat(255), flat(45), flat(128, 40), flat([20, 20, 200])]
    blank.append(flat(0))
    blank[-1][2:5, 2:20] = 255  # the camera's clock
    assert all(blank_pictures.is_strange(each, known) for each in blank)
    assert not any(
        blank_pictures.is_strange(each, known)
        for each in (flat([205, 22, 18]), SCENE, *parts, parts[0] // 2 + 10)
    )


NOISE = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
ENCODINGS = [{}, {"optimize": True}, {"restart_marker_rows": 1}, {"progressive": True}]


@pytest.mark.parametrize("encoding", ENCODINGS, ids=str)
@pytest.mark.parametrize("pixels", [NOISE, NOISE[..., 0]], ids=["colour", "grey"])
def test_part_of_a_jpeg_is_refused_also_with_its_end_mark(pixels, encoding):
    whole = saved(pixels, "JPEG", **encoding)
    last = 0.6 if "progressive" in encoding else 0.99  # its last scan is only the finest bit
    for share in np.linspace(0.15, last, 30):
        assert refusal(whole[: int(share * len(whole))] + b"\xff\xd9").code == "bad_picture"


@pytest.mark.parametrize("encoding", ENCODINGS, ids=str)
@given(st.integers(1, 96), st.integers(1, 128), st.integers(5, 100), st.binary(max_size=9))
def test_a_whole_jpeg_is_read_whatever_follows_it(encoding, height, width, quality, trailer):
    for scene in (NOISE, SCENE):
        whole = saved(scene[:height, :width], "JPEG", quality=quality, exif=TAGGED, **encoding)
        padded = whole[:-2] + bytes(3) + whole[-2:]  # as webcams send it
        assert gap(whole, whole + trailer) == gap(whole, padded) == 0


@pytest.mark.parametrize("end", [b"", b"\xff\xd9"])
def test_a_buffer_that_was_only_half_filled_is_refused(end):
    whole = saved(NOISE, "JPEG", quality=95)
    assert refusal(whole[: len(whole) // 2] + bytes(4 * len(whole)) + end).code == "bad_picture"


@pytest.mark.parametrize("shape", [(1, 50_000), (50_000, 1), (17, 127), (60, 80), (480, 640)])
def test_scaling_keeps_to_pillows_result_and_makes_no_large_picture(shape, monkeypatch):
    pixels, sizes = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8), []
    wanted = Image.fromarray(pixels).resize(SIZE, Image.Resampling.BILINEAR, reducing_gap=2)

    def watched(image, size, *more, resize=Image.Image.resize, **named):
        sizes.append(size[0] * size[1])
        return resize(image, size, *more, **named)

    monkeypatch.setattr(Image.Image, "resize", watched)
    assert np.abs(read(pixels)[0].astype(int) - wanted).max() <= 2
    assert max(sizes) <= 4 * SIZE[0] * SIZE[1]
