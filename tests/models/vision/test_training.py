"""One model, trained on pictures and facts together, and asked in every way."""

import json

import numpy as np
import pytest
from PIL import Image

from edge_decide import Decider, RequestError
from edge_decide_bridge import SocketClient
from scenes import colour_blocks, in_base64, part, plate, saved, turned
from support import BELT, JOBS, ROOT, run, run_json, service, write_lines

ANSWERS = {
    ("across", "open"): "turn it",
    ("along", "open"): "let it pass",
    ("across", "shut"): "turn it",
    ("along", "shut"): "hold it",
}
OPEN = {"gate": "open"}


HEADS = {
    "photo": (10, "--picture-size", "96x96"),
    "facts": (160, "--head", "facts", "--picture-size", "32x32", "--epochs", 9),
}


@pytest.fixture(scope="module", params=HEADS)
def trained(request, tmp_path_factory):
    folder, rng, rows = tmp_path_factory.mktemp("sorter"), np.random.default_rng(0), []
    each, *flags = HEADS[request.param]
    for number, ((lies, gate), label) in enumerate([*ANSWERS.items()] * each):
        (folder / f"{number}.png").write_bytes(saved(part(lies, rng)))
        rows.append({"situation": {"gate": gate}, "frames": [f"{number}.png"], "label": label})
    data, out = write_lines(folder / "rows.jsonl", rows), folder / "model"
    report = run_json("train", data, *flags, "--out", out)
    assert report["head"] == request.param
    return out, report


@pytest.fixture(scope="module")
def sorter(trained):
    return Decider.load(trained[0])


def test_one_question_uses_the_picture_and_the_facts(trained, sorter):
    rng, (folder, report) = np.random.default_rng(1), trained
    assert report["validation"]["accuracy"] > 0.95
    assert report["columns"]["frames"].startswith("picture, read at ")
    for (lies, gate), label in [*ANSWERS.items()] * 5:
        assert sorter.decide({"gate": gate}, frames=[part(lies, rng)]).choice == label
    assert sorter.decide(frames=part("along", rng)).bad_facts == ("gate",)
    assert not any(str(ROOT).encode() in path.read_bytes() for path in folder.iterdir())


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels: np.asarray(Image.fromarray(pixels).resize((1000, 600))),
        lambda pixels: saved(Image.fromarray(pixels).convert("L"), "JPEG"),
        turned,
    ],
    ids=["larger", "grey", "turned"],
)
def test_another_camera_gets_the_same_answers(sorter, change):
    rng = np.random.default_rng(2)
    shown = ("across", "along") * 10
    decisions = [sorter.decide(OPEN, frames=change(part(lies, rng))) for lies in shown]
    assert [each.best for each in decisions] == [ANSWERS[lies, "open"] for lies in shown]
    assert sum(each.choice is not None for each in decisions) >= 17


@pytest.mark.parametrize("level", [0, 45, 255])
def test_a_blank_picture_is_an_abstention(sorter, level):
    decision = sorter.decide(OPEN, frames=np.full((48, 64, 3), level, np.uint8), min_confidence=0)
    assert (decision.choice, decision.reason, decision.bad_facts) == (
        None,
        "unfamiliar",
        ("frames",),
    )


def test_a_picture_of_something_else_is_an_abstention(sorter):
    rng = np.random.default_rng(5)
    others = [colour_blocks(rng) for _ in range(50)] + [plate(rng) for _ in range(10)]
    decisions = [sorter.decide(OPEN, frames=pixels, min_confidence=0) for pixels in others]
    assert [(x.reason, x.bad_facts) for x in decisions].count(("unfamiliar", ("frames",))) >= 57


def test_a_frame_is_never_missed_or_passed_over(sorter, default):
    pixels = part("along", np.random.default_rng(3))
    for ask, code in (
        (lambda: sorter.decide(OPEN), "no_picture"),
        (lambda: sorter.decide(OPEN, frames=[]), "no_picture"),
        (lambda: sorter.decide(OPEN, frames=[pixels] * 2), "too_many"),
        (lambda: default.decide(BELT, JOBS, frames=pixels), "unread_picture"),
    ):
        with pytest.raises(RequestError) as caught:
            ask()
        assert caught.value.code == code


def test_the_command_line_and_the_socket_agree_with_python(trained, sorter, tmp_path, socket_path):
    pixels, model = part("across", np.random.default_rng(4)), ("--model", trained[0])
    (picture := tmp_path / "a.png").write_bytes(saved(pixels))
    expected = sorter.decide(OPEN, frames=pixels).probabilities
    said = run_json("decide", json.dumps(OPEN), "--image", picture, "--explain", *model)
    assert said["explanation"]["influences"][0]["part"] == "the picture"
    assert said["probabilities"] == expected
    flags = "--socket", socket_path, "--journal", tmp_path / "journal", *model
    with service(*flags), SocketClient(socket_path) as client:
        decision = client.decide(OPEN, frames=pixels)
        assert decision.probabilities == expected
        client.tell(decision, "turn it", "operator")
        client.record({"situation": OPEN, "frames": [pixels]}, "turn it", "rule")
        with pytest.raises(RequestError, match="damaged"):
            client.record({"frames": saved(pixels)[:99]}, "turn it", "rule")
    assert run_json("eval", tmp_path / "journal", *model)["accuracy"] == 1
    frames = [str(picture), in_base64(pixels)[:200], in_base64(pixels)]
    lines = write_lines(tmp_path / "lines", [{"situation": OPEN, "frames": [f]} for f in frames])
    *errors, last = map(json.loads, run("decide", "--requests", lines, *model).stdout.splitlines())
    assert [each["error"]["code"] for each in errors] == ["bad_picture"] * 2
    assert last["probabilities"] == expected
