import json
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from edge_decide import Decider, ModelError
from edge_decide.bundles import loader, stock
from edge_decide.bundles.bundle import Bundle, read_bundle, write_bundle
from edge_decide.bundles.manifest import checksum
from edge_decide.bundles.upgrade import FORMAT
from edge_decide.encoders.onnx import OnnxEncoder
from edge_decide.request.request import parse_request
from support import BELT, JOBS, run, run_json, stored, write_head

FORMAT_2 = Path(__file__).with_name("format_2")
NO_HUB = {"HF_ENDPOINT": "http://127.0.0.1:9", "no_proxy": "*"}


@pytest.fixture
def bundle(cross_bundle, tmp_path):
    return shutil.copytree(cross_bundle, tmp_path / "bundle")


def failure(path):
    with pytest.raises(ModelError) as caught:
        Decider.load(path)
    return caught.value


def rewrite_manifest(bundle, **changes):
    fields = json.loads((bundle / "manifest.json").read_text()) | changes
    del fields["sha256"]
    (bundle / "manifest.json").write_text(json.dumps(fields | {"sha256": checksum(fields)}))


def test_an_exported_head_answers_as_the_file_does(cross, cross_bundle):
    assert Decider.load(cross_bundle).decide(BELT, JOBS) == cross.decide(BELT, JOBS)


@pytest.mark.parametrize("pattern", ["encoder*", "head*", "tokenizer*", "manifest.json"])
@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_any_damaged_file_is_named(bundle, pattern, damage):
    [path] = bundle.glob(pattern)
    data = path.read_bytes()
    path.unlink()
    if damage != "remove":
        path.write_bytes(data.replace(b"9", b"1", 1) if damage == "flip" else data[:-9])
    error = failure(bundle)
    assert error.code == "bad_bundle"
    assert path.name in error.message


def test_a_newer_format_asks_for_an_upgrade(bundle):
    rewrite_manifest(bundle, format=FORMAT + 1)
    assert "Upgrade" in failure(bundle).message


def test_a_manifest_cannot_name_a_file_outside_its_folder(bundle):
    shutil.move(next(bundle.glob("tokenizer*")), bundle.parent / "outside")
    rewrite_manifest(bundle, tokenizer={"name": "../outside", "sha256": stock.TOKENIZER.sha256})
    assert failure(bundle).code == "bad_bundle"


def test_an_encoder_that_computes_wrongly_fails_the_known_answers(bundle, monkeypatch):
    encode = OnnxEncoder.encode
    monkeypatch.setattr(OnnxEncoder, "encode", lambda *a, **k: encode(*a, **k) + 0.2)
    for path in (bundle, None):
        assert "the encoder fails a known answer" in failure(path).message


def test_parts_that_do_not_belong_together_fail_the_known_answers(bundle, tmp_path):
    other = stock.cross_bundle(write_head(tmp_path / "other", seed=1), "onnx-int8")
    answers = read_bundle(bundle).manifest.known_answers
    write_bundle(
        replace(other, manifest=structs.replace(other.manifest, known_answers=answers)), bundle
    )
    error = failure(bundle)
    assert error.code == "bundle_mismatch"
    assert "known answer" in error.message


@pytest.mark.parametrize("pattern", ["encoder*", "tokenizer*"])
def test_a_file_of_the_wrong_kind_with_a_right_hash_is_a_mismatch(bundle, pattern):
    manifest = json.loads((bundle / "manifest.json").read_text())
    wrong = manifest["weights"]
    changes = {"encoders": {"onnx-int8": wrong}} if pattern == "encoder*" else {"tokenizer": wrong}
    rewrite_manifest(bundle, **changes)
    assert failure(bundle).code == "bundle_mismatch"


WRONG_HEADS = {
    "base": ({"metadata": {"brain.card": '{"adapter": {"base": "x/y"}}'}}, "bundle_mismatch"),
    "shape": ({"head.wq.bias": np.zeros(768, "f")}, "bundle_mismatch"),
    "nan": ({"head.score.bias": np.full(1, np.nan, "f")}, "bad_bundle"),
}


@pytest.mark.parametrize(("changes", "code"), WRONG_HEADS.values(), ids=WRONG_HEADS)
def test_a_wrong_head_file_is_refused(tmp_path, changes, code):
    assert failure(write_head(tmp_path / "head", **changes)).code == code


def test_a_failed_write_leaves_the_old_bundle_and_a_good_one_only_replaces_it(bundle, tmp_path):
    (bundle / "notes.txt").write_text("mine")
    old = read_bundle(bundle)
    new = stock.cross_bundle(write_head(tmp_path / "other", seed=1), "onnx-int8")
    unreadable = Bundle.of(new.manifest, {**new.paths, new.manifest.weights: tmp_path / "gone"})
    with pytest.raises(ModelError):
        write_bundle(unreadable, bundle)
    assert read_bundle(bundle) == old
    write_bundle(new, bundle)
    assert read_bundle(bundle).id == new.id != old.id
    expected = {"manifest.json", "notes.txt", *(file.name for file in new.manifest.files)}
    assert {path.name for path in bundle.iterdir()} == expected


def test_someone_elses_manifest_is_not_overwritten(tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    assert "cannot_write" in run("model", "export", "--out", tmp_path).stderr
    assert "my web app" in (tmp_path / "manifest.json").read_text()


def test_the_order_in_which_a_model_is_found(default, cross, cross_bundle, tmp_path, monkeypatch):
    heads = [write_head(tmp_path / f"head{seed}", seed=seed) for seed in (1, 2)]
    given, from_environment = (Decider.load(head).model.id for head in heads)
    assert Decider.load().model.id == default.model.id
    monkeypatch.setattr(loader, "INSTALLED_MODEL", cross_bundle)
    assert Decider.load().model.id == cross.model.id
    monkeypatch.setenv("EDGE_DECIDE_MODEL", str(heads[1]))
    assert Decider.load().model.id == from_environment
    assert Decider.load(heads[0]).model.id == given
    monkeypatch.setenv("EDGE_DECIDE_MODEL", str(tmp_path / "absent"))
    assert failure(None).code == "no_model"


@pytest.fixture
def hub(tmp_path):
    """A hub on loopback that serves the stock files."""
    folder = tmp_path / "hub/Xenova/all-MiniLM-L6-v2/resolve/main"
    (folder / "onnx").mkdir(parents=True)
    shutil.copy(stock.fetch(stock.TOKENIZER), folder / "tokenizer.json")
    shutil.copy(stock.fetch(stock.ENCODERS["onnx-int8"]), folder / "onnx/model_quantized.onnx")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "hub")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield folder, NO_HUB | {"HF_ENDPOINT": address, "XDG_CACHE_HOME": tmp_path / "cache"}
        server.shutdown()


def test_only_the_first_use_downloads(hub):
    _, env = hub
    first = run("decide", BELT, "-o", JOBS[0], env=env)
    assert "downloading onnx/model_quantized.onnx: 100%" in first.stderr
    second = run("decide", BELT, "-o", JOBS[0], env=env | NO_HUB)
    assert (second.returncode, second.stdout, second.stderr) == (0, first.stdout, "")


def test_a_download_with_the_wrong_hash_is_not_kept(hub):
    folder, env = hub
    (folder / "tokenizer.json").write_text("<html>Please log in</html>")
    assert "wrong hash" in run("decide", BELT, "-o", JOBS[0], env=env).stderr
    assert list((env["XDG_CACHE_HOME"] / "edge-decide").iterdir()) == []


def test_with_no_network_the_error_tells_how_to_carry_a_model_and_that_works(default, tmp_path):
    offline = NO_HUB | {"XDG_CACHE_HOME": tmp_path / "cache"}
    result = run("decide", BELT, "-o", JOBS[0], env=offline)
    assert result.returncode == 1
    assert "edge-decide model pack --out FILE" in result.stderr
    run_json("model", "export", "--out", tmp_path / "carried")
    decision = run_json("decide", BELT, "-o", JOBS[0], "--model", tmp_path / "carried", env=offline)
    assert (decision["choice"], decision["model"]) == (JOBS[0], default.model.id)


def test_a_stored_bundle_of_format_1_opens_and_its_copy_keeps_its_name(tmp_path):
    shutil.copy(Path(__file__).with_name("manifest_format_1.json"), tmp_path / "manifest.json")
    decision = stored(tmp_path).decide(BELT)
    assert (decision.choice, decision.model) == ("B", "3be76874b35f")
    run_json("model", "export", "--model", tmp_path, "--out", tmp_path / "copy")
    assert Decider.load(tmp_path / "copy").decide(BELT) == decision


def test_a_stored_text_bundle_of_format_2_opens(tmp_path):
    model = stored(shutil.copytree(FORMAT_2 / "text", tmp_path / "text")).model
    assert model.decide(parse_request({"situation": "the belt slips at the dock"})).choice == "K1"
    assert model.evidence(parse_request({"situation": "oil is low at the press"})).precedent


def test_a_stored_facts_bundle_of_format_2_opens(tmp_path):
    decide = stored(shutil.copytree(FORMAT_2 / "facts", tmp_path / "facts")).decide
    options = [
        "stop",
        *({"id": f"bin {n}", "facts": {"kg": kg}} for n, kg in enumerate([30, 4, 41])),
    ]
    choices = [
        decide({"alarm": alarm, "note": f"motor at {degrees} C", "amps": 1}, options).choice
        for alarm, degrees in ((217, 45), (217, 90), (305, 45), (218, 45))
    ]
    assert choices == ["bin 1", "stop", "stop", None]


@pytest.mark.parametrize(
    ("head", "name", "shares"),
    [
        ("table", "b204c0e953be", [0.9891, 0.9964, 0.9909, 0.9399]),
        ("normal", "eb7a24b479d3", [1.0, 1.0, 0.9998, 0.9957]),
    ],
)
def test_a_stored_bundle_of_format_6_opens_with_its_history(head, name, shares):
    decider = Decider.load(FORMAT_2.with_name("format_6") / head)
    usual = {"pressure": 2.4, "current": 5, "vibration": 1.2, "voltage": 230}
    usual |= {"motor temperature": 45, "water temperature": 21}
    decisions = [decider.decide(usual | {"flow": n}, stream="a") for n in (32, 31.6, 31.3, 31)]
    assert decider.model.id == name
    assert [each.probabilities["normal"] for each in decisions] == pytest.approx(shares, abs=2e-4)


def test_a_stored_facts_bundle_of_format_3_opens(tmp_path):
    decide = stored(shutil.copytree(FORMAT_2.with_name("format_3"), tmp_path / "facts")).decide
    lines = (
        f"zone {zone} | door {door} | load 7.25"
        for zone, door in (("z1", "open"), ("z1", "shut"), ("z4", "shut"), ("z9", "shut"))
    )
    assert [decide(line).choice for line in lines] == ["stop", "slow", "go", None]


@pytest.mark.parametrize("head", ["text", "facts"])
def test_weights_of_the_wrong_kind_with_a_right_hash_are_a_mismatch(tmp_path, head):
    bundle = shutil.copytree(FORMAT_2 / head, tmp_path / head)
    stored(bundle)
    rewrite_manifest(
        bundle, weights=json.loads((bundle / "manifest.json").read_text())["experience"]
    )
    assert failure(bundle).code == "bundle_mismatch"
