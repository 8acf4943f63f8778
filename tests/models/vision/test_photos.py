"""Photos on the real backbones: labelled ones, and good parts alone."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edge_decide import Decider
from edge_decide.heads.surface.alignment import Template
from edge_decide_models import evaluate, train
from scenes import SCREWS, album, colour_blocks, part, plate, saved
from support import run, run_json, write_lines

LIES = ("across", "along")


def bars(rng, count=10):
    return {lies: [part(lies, rng) for _ in range(count)] for lies in LIES}


@pytest.mark.skipif("EDGE_DECIDE_TEST_DATA" not in os.environ, reason="needs the public data")
def test_ten_real_photos_for_each_label_are_enough(tmp_path):
    data = Path(os.environ["EDGE_DECIDE_TEST_DATA"], "produce")
    train(data / "train", tmp_path)
    report, decider = evaluate(data / "test", tmp_path), Decider.load(tmp_path)
    assert report.accuracy >= 0.84
    assert report.coverage >= 0.5
    assert report.accuracy_when_answering >= 0.95
    others = [decider.decide(frames=each.read_bytes()) for each in (data / "other").iterdir()]
    assert np.mean([each.choice is None for each in others]) >= 0.95


def test_training_loads_neither_torch_nor_the_text_encoder(tmp_path):
    photos = album(tmp_path / "photos", bars(np.random.default_rng(0)))
    script = (
        "import sys; from edge_decide_models import train; train(*sys.argv[1:], "
        "picture_size=(64, 64)); assert not {'torch', 'onnx', 'lightgbm'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script, photos, tmp_path / "model"], check=True)
    assert not run_json("model", "inspect", tmp_path / "model")["backends"]


def test_the_large_backbone_is_a_flag(tmp_path):
    rng = np.random.default_rng(0)
    flags = "--backbone", "large", "--picture-size", "64x48", "--out", tmp_path / "model"
    run_json("train", album(tmp_path / "photos", bars(rng)), *flags)
    decider = Decider.load(tmp_path / "model")
    assert decider.model.manifest.vision.precision == "int8"
    assert [decider.decide(frames=part(lies, rng)).best for lies in LIES * 5] == [*LIES] * 5


def test_only_the_region_is_read_and_where_things_lie_in_it_counts(tmp_path):
    rng = np.random.default_rng(0)

    def scene(side):
        """The left half shows anything. The right one has a bar at its top or bottom."""
        halves = [part("across", rng, (96, 48)), rng.integers(40, 52, (48, 96, 3), np.uint8)]
        return np.hstack([colour_blocks(rng), np.vstack(halves[:: 1 if side == "top" else -1])])

    sides = ("top", "bottom")
    photos = album(tmp_path / "photos", {x: [scene(x) for _ in range(12)] for x in sides})
    train(photos, tmp_path / "model", region=(50, 0, 100, 100), picture_size=(96, 96))
    decider = Decider.load(tmp_path / "model")
    assert "region" in decider.model.manifest.requires
    assert [decider.decide(frames=scene(side)).best for side in sides * 5] == [*sides] * 5
    assert evaluate(photos, tmp_path / "model").accuracy == 1
    one = scene("top")
    other = np.hstack([colour_blocks(rng)[:, :90], one[:, 90:]])
    assert decider.decide(frames=one) == decider.decide(frames=other)


def test_a_reading_decides_among_readings_that_do_not(tmp_path):
    rng, rows = np.random.default_rng(0), []

    def case(lies, is_hot):
        heat = rng.uniform(82, 95) if is_hot else rng.uniform(60, 78)
        noise = {f"noise {n}": rng.normal() for n in range(4)}
        return {"heat": heat, **noise}, part(lies, rng), "stop" if is_hot else lies

    cases = [(lies, is_hot) for lies in LIES for is_hot in (False, False, True)]
    for number, each in enumerate(cases * 8):
        situation, pixels, label = case(*each)
        (tmp_path / f"{number}.png").write_bytes(saved(pixels))
        rows.append({"situation": situation, "frames": f"{number}.png", "label": label})
    train(write_lines(tmp_path / "rows.jsonl", rows), tmp_path / "model", picture_size=(96, 96))
    decider = Decider.load(tmp_path / "model")
    for situation, pixels, label in (case(*each) for each in cases * 3):
        assert decider.decide(situation, frames=pixels).best == label


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--region", "10,10"), "four numbers"),
        (("--region", "60,0,40,100"), "not within the picture"),
        (("--region", "0,0,640,480"), "in percent"),
        (("--region", "nan,0,50,50"), "not within the picture"),
        (("--head", "facts", "--backbone", "large"), "has no backbone"),
        (("--normal",), "Name the folders of good parts"),
    ],
)
def test_mistakes_are_explained(flags, words, tmp_path):
    photos = album(tmp_path / "photos", bars(np.random.default_rng(0), 3))
    result = run("train", photos, *flags, "--out", tmp_path / "model")
    assert result.returncode
    assert words in result.stderr


@pytest.fixture(scope="module")
def good_parts(tmp_path_factory):
    """One of them has a fault that nobody noticed."""
    folder, rng = tmp_path_factory.mktemp("plates"), np.random.default_rng(0)
    album(folder, {"loose": [*(plate(rng) for _ in range(30)), plate(rng, without=SCREWS[0])]})
    report = run_json("train", "--normal", folder / "loose", "--out", folder / "model")
    return folder / "model", report


def test_good_parts_alone_find_scratches_and_missing_screws(good_parts):
    (model, report), rng = good_parts, np.random.default_rng(1)
    assert "30.jpg" in report["remarks"][0]
    decider = Decider.load(model)
    assert [decider.decide(frames=plate(rng)).choice for _ in range(50)].count("normal") >= 49
    faults = [plate(rng, without=screw) for screw in SCREWS * 3]
    faults += [plate(rng, scratch=rng.uniform((100, 90), (220, 150)).tolist()) for _ in range(18)]
    assert {decider.decide(frames=each).choice for each in faults} == {"abnormal"}
    assert decider.decide(frames=colour_blocks(rng)).reason == "unfamiliar"


def test_the_map_shows_where(good_parts, tmp_path):
    rng = np.random.default_rng(2)
    (picture := tmp_path / "part.png").write_bytes(saved(plate(rng, without=(230, 170))))
    asked = "decide", "--image", picture, "--model", good_parts[0]
    said = run_json(*asked, "--map", tmp_path / "map.png")
    assert said["blamed"] == ["frames: bottom right"]
    cells = np.array(said["explanation"]["map"])
    peak = (np.array(np.unravel_index(cells.argmax(), cells.shape)) + 0.5) / cells.shape
    assert abs(peak - (170 / 240, 230 / 320)).max() < 0.12
    drawn = np.array(Image.open(io.BytesIO((tmp_path / "map.png").read_bytes())), int)
    redness = drawn[..., 0] - drawn[..., 2]
    assert redness[tuple((peak * redness.shape).astype(int))] > 80 > 40 > redness[:80].max()
    assert (
        "# " in run(*asked, "--explain").stdout.partition("where the picture")[2].partition("\n")[2]
    )
    assert "new file" in run(*asked, "--map", picture).stderr


@pytest.mark.parametrize("seed", range(5))
def test_a_moved_and_dimmed_picture_is_laid_back_over_its_template(seed):
    rng = np.random.default_rng(seed)
    first = Image.fromarray(plate(rng)).resize((224, 224))
    shift = tuple(rng.uniform(-25, 25, 2))
    moved = first.rotate(rng.uniform(-6, 6), 2, translate=shift, fillcolor=first.getpixel((2, 2)))
    template, pixels = Template(np.asarray(first)), (np.asarray(moved) * 0.7).astype(np.uint8)
    back = template.relit(template.laid_over(pixels, template.locate(pixels)))
    assert abs(back.astype(int) - template.pixels)[40:-40, 40:-40].mean() < 3


def test_a_model_proposes_labels_and_nothing_is_replaced(tmp_path):
    rng, model, out = np.random.default_rng(0), tmp_path / "model", tmp_path / "sorted"
    train(album(tmp_path / "photos", bars(rng)), model, picture_size=(96, 96))
    days = {"monday": [part("across", rng), colour_blocks(rng)], "tuesday": [part("across", rng)]}
    (album(tmp_path / "new", days) / "cut.jpg").write_bytes(saved(plate(rng), "JPEG")[:900])
    for _ in range(2):
        said = run_json("label", tmp_path / "new", "--model", model, "--out", out)
        assert said == {"labels": {"across": 2}, "unsure": 1, "skipped": 1}
        assert sorted(each.name for each in (out / "across").iterdir()) == ["0-2.jpg", "0.jpg"]
        assert len([*out.glob("maybe *.jpg")]) == 1
    refused = run("label", tmp_path / "new", "--model", model, "--out", out, "-o", "../up")
    assert "cannot name a folder" in refused.stderr
