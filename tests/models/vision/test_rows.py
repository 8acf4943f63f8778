"""Labelled pictures, as people keep them."""

import numpy as np
import pytest

from edge_decide import DataError, journal
from edge_decide.encoders.picture import Vision
from edge_decide.files import File
from edge_decide.request.request import parse_request
from edge_decide_models.data.columns import ColumnChoices
from edge_decide_models.data.log import Log
from edge_decide_models.data.reading import read_rows
from edge_decide_models.data.records import Source
from edge_decide_models.data.survey import survey
from edge_decide_models.vision.required_inputs import with_needs
from scenes import in_base64, part, saved
from support import write_lines

NAMES = ["across/shot 2.png", "across/shot 10.PNG", "along/monday/1.png"]
LABELS = ["across", "across", "along"]
PIXELS = [part(label, np.random.default_rng(at)) for at, label in enumerate(LABELS)]
NAMED = list(zip(NAMES, LABELS, strict=True))


@pytest.fixture
def album(tmp_path):
    for name, pixels in zip(NAMES, PIXELS, strict=True):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(saved(pixels))
    return tmp_path


def read(path, note=print, **keywords):
    rows = read_rows(Source(path, picture_size=(64, 48)), note, **keywords)
    return [(row.label, row.situation.is_empty, [each.data for each in row.frames]) for row in rows]


RIGHT = [(label, True, [pixels.tobytes()]) for label, pixels in zip(LABELS, PIXELS, strict=True)]


def test_a_folder_for_each_label(album):
    for stray in ("across/._shot 2.png", ".DS_Store", "across/Thumbs.db", "loose.png"):
        (album / stray).write_bytes(b"junk")
    notes = []
    assert read(album, notes.append) == RIGHT
    assert notes == [
        "skipped 2 files, not a PNG or JPEG in a label's folder (first: 'across/Thumbs.db')"
    ]


@pytest.mark.parametrize("key", ["frames", "Image", "file name"])
def test_a_table_names_them_from_its_own_folder(album, key):
    lines = [f"{key};label", *(f"{name.replace('/', chr(92))} ;{label}" for name, label in NAMED)]
    (album / "rows.csv").write_text("\r\n".join(lines))
    assert read(album / "rows.csv") == RIGHT


def test_json_lines_name_them_or_hold_them(album):
    question = {"options": ["across", "along"]}
    rows = [
        {"frames": [NAMES[0]], "label": "across", "question": question},
        {"frames": str(album / NAMES[1]), "label": "across"},
        {"situation": None, "frames": [in_base64(PIXELS[2])], "label": "along"},
    ]
    assert read(write_lines(album / "rows.jsonl", rows)) == RIGHT


def test_a_journal_holds_them(tmp_path):
    requests = (parse_request({"frames": each, "options": ["across", "along"]}) for each in PIXELS)
    pairs = zip(requests, LABELS, strict=True)
    lines = [
        journal.line_of("socket", request, None, "operator", label) for request, label in pairs
    ]
    journal.Segment.new(tmp_path, "answers", 1).path.write_bytes(b"".join(lines))
    assert read(tmp_path) == RIGHT


def test_a_path_that_a_request_held_is_never_opened(album):
    frames = {"frames": [PIXELS[1], PIXELS[0]]}
    lines = [
        journal.line_of("socket", parse_request(fields), None, "rule", "a")
        for more in ({}, frames)
        for fields in [{"situation": {"image": str(album / NAMES[2])}, "options": ["a"], **more}]
    ]
    journal.Segment.new(album, "answers", 1).path.write_bytes(b"".join(lines))
    assert read(album) == [("a", False, []), ("a", False, [PIXELS[0].tobytes()])]


@pytest.mark.parametrize(
    ("wishes", "readings"),
    [
        (ColumnChoices(use=frozenset({"file", "load"})), {"frames", "load"}),
        (ColumnChoices(ignore=frozenset({"file"})), {"load", "heat"}),
    ],
)
def test_the_column_of_pictures_is_chosen_like_any_other(album, wishes, readings):
    rows = [
        {"situation": {"load": at % 2, "heat": at / 7}, "file": name, "label": label}
        for at, (name, label) in enumerate(NAMED)
    ]
    rows = read_rows(Source(write_lines(album / "rows.jsonl", rows)), print, wanted=wishes.wants)
    found = survey(Log.of(rows), None, wishes, print).readings
    assert {key for key, how in found.items() if not how.startswith("ignored")} == readings


def test_a_model_for_rows_with_and_without_pictures_knows_which_need_one(album):
    rows = [
        {"image": NAMES[0], "load": 1, "label": "across", "question": {"options": ["across", "b"]}},
        {"situation": {"note": "jam"}, "label": "b", "question": {"options": ["b", "c"]}},
    ]
    seen, unseen = read_rows(Source(write_lines(album / "rows.jsonl", rows)), print)
    schema = survey(Log.of([seen, unseen]), None, ColumnChoices(), print).schema
    vision = with_needs(Vision(16, 16, File("a", ""), "fp32"), [seen], [unseen], schema)
    assert (vision.required, vision.needed_for, vision.needs) == (False, ("across",), ("load",))


def test_names_of_files_that_are_not_there_stay_text(tmp_path):
    (tmp_path / "rows.csv").write_text("attachment,image,label\na.png,b.png,x\nc.png,d.png,y\n")
    rows = read(tmp_path / "rows.csv", wanted=lambda name: name != "image")
    assert rows == [("x", False, []), ("y", False, [])]


@pytest.mark.parametrize(
    ("cells", "code", "words"),
    [
        ({"image": "gone.png"}, "no_picture", "line 2: cannot read .*gone.png.*--ignore 'image'"),
        ({"image": "rows.jsonl"}, "bad_picture", "line 2: .*rows.jsonl is no PNG or JPEG"),
        ({"image": NAMES[:2]}, "too_many", "line 2: the row has 2 pictures"),
        ({"image": None}, "empty_situation", "line 2"),
        ({"picture": NAMES[1]}, "bad_data", "all name pictures"),
    ],
)
def test_a_bad_row_is_named(album, cells, code, words):
    rows = [{"image": NAMES[0], "label": "a"}, {**cells, "label": "b"}]
    with pytest.raises(DataError, match=words) as caught:
        read(write_lines(album / "rows.jsonl", rows))
    assert caught.value.code == code


def test_a_damaged_picture_and_a_folder_of_sets_are_named(album):
    (album / NAMES[1]).write_bytes(saved(PIXELS[1])[:99])
    with pytest.raises(DataError, match=r"shot 10\.PNG.*damaged"):
        read(album)
    (album / "along").rename(album / "train")
    with pytest.raises(DataError, match="holds whole sets"):
        read(album)


def test_each_row_knows_its_picture_file_so_that_its_model_is_as_private(album):
    table = write_lines(album / "rows.jsonl", [{"image": n, "label": label} for n, label in NAMED])
    for source in (table, album):
        files = {row.picture_file for row in read_rows(Source(source), print)}
        assert files == {album / name for name in NAMES}
