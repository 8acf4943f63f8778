"""Labels, the queue, the refusal of a worse model, the shadow and drift, without a browser."""

import gzip
import http.client
import json
import subprocess
from urllib.parse import urlsplit

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_decide import journal
from edge_decide.request.request import parse_request
from reviewing import machine_at_work, review
from support import COMMAND, ROOT, run, run_json, write_lines


@pytest.fixture
def site(short_path):
    with machine_at_work("readings", short_path) as site:
        yield site


def standing(*flags):
    return {x["id"]: x["answer"] for x in run_json("review", "labels", *flags)["labels"]}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.binary(max_size=30).map(lambda x: x.replace(b"\n", b""))), st.integers(1, 40))
def test_a_file_reads_backwards_whatever_the_block(tmp_path_factory, lines, block):
    folder = tmp_path_factory.mktemp("journal")
    (path := folder / "decisions-00000001-00000000.jsonl").write_bytes(b"\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "_BLOCK_BYTES", block)
        found = list(journal.newest_first(folder, "decisions"))
    assert [each.text for each in found] == [line for line in reversed(lines) if line]
    assert all(path.read_bytes()[each.start :].startswith(each.text) for each in found)


def test_the_queue_has_stretches_and_the_new_state_first(site):
    items = run_json("review", "queue", "--most", 99, *site.flags)["items"]
    assert sum(len(item["ids"]) for item in items) == 180 > 4 * len(items)
    assert all(len({site.truth(each) for each in item["ids"]}) == 1 for item in items)
    assert site.truth(items[0]["id"]) == "prime"


def test_labels_can_be_changed_and_outlive_their_files(site, tmp_path):
    one, two, *_ = site.entries()
    assert "--new" in run("review", "label", one, "prime", *site.flags).stderr
    assert "has no entry" in run("review", "label", "0123", "run", *site.flags).stderr
    run_json("review", "label", one, "COOL", "--by", "night shift", *site.flags)
    run_json("review", "label", one, "prime", "--new", *site.flags)

    [labels] = site.journal.glob("labels-*")
    assert json.loads(labels.read_text().splitlines()[0])["by"] == "night shift"
    for path in site.journal.glob("decisions-*"):
        (tmp_path / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    (tmp_path / labels.name).write_bytes(labels.read_bytes() + b'{"labels": 1, "ti')
    run_json("review", "label", two, "--none", "--journal", tmp_path)
    for path in tmp_path.glob("*.gz"):
        path.unlink()
    assert standing("--journal", tmp_path) == {one: "prime", two: None}
    assert "skipped 1 label" in run("review", "labels", "--journal", tmp_path).stderr
    run_json("review", "unlabel", one, "--journal", tmp_path)
    assert standing("--journal", tmp_path) == {two: None}


def test_a_label_replaces_a_wrong_answer_that_was_told(site):
    before = site.entries()
    site.client.tell(site.ask("run", np.random.default_rng(5)), "cool", "operator")
    [entry] = site.entries().keys() - before.keys()
    run_json("review", "label", entry, "run", *site.flags)
    report = run_json("eval", site.journal, "--model", site.folder / "model")
    assert (report["rows"], report["accuracy"]) == (1, 1)
    trained = run("train", site.folder / "rows.jsonl", site.journal, "--out", site.folder / "new")
    assert "read 241 rows" in trained.stderr


def test_a_worse_model_is_refused_unless_forced(site):
    rng, swap = np.random.default_rng(2), {"run": "cool", "cool": "run"}
    for label in [*swap] * 10:
        site.client.tell(site.ask(label, rng), label, "rule")
    rows = [site.machine.request(x, rng) | {"label": swap[x]} for x in [*swap] * 40]
    run_json("train", write_lines(site.folder / "bad.jsonl", rows), "--out", site.folder / "bad")
    install = (
        "model",
        "install",
        site.folder / "bad",
        "--folder",
        site.folder / "model",
        *site.flags,
    )
    assert "worse_model: on 20 labelled rows" in run(*install).stderr
    assert site.served == site.first
    assert run_json(*install, "--force")["model"] == site.served

    words = [*COMMAND, "review", "shadow", site.folder / "first", "--json", *site.flags]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as shadow:
        assert json.loads(shadow.stdout.readline())["seen"] == 0
        site.ask("run", rng)
        change = json.loads(shadow.stdout.readline())["change"]
        shadow.kill()
    assert (change["before"], change["after"]) == ("cool", "run")


def test_retraining_will_not_forget_data_that_has_moved(site):
    (site.folder / "rows.jsonl").rename(site.folder / "moved.jsonl")
    retrain = "review", "retrain", "--out", site.folder / "new", *site.flags
    assert "--data" in run(*retrain).stderr
    run_json("review", "label", next(iter(site.entries())), "run", *site.flags)
    assert "too few new labels" in run(*retrain, "--data", site.folder / "moved.jsonl").stdout


def test_drift_shows_in_the_status_and_the_metrics(site):
    def drift_after(label, told=None):
        for _ in range(100):
            decision = site.ask(label, rng)
            if told:
                site.client.tell(decision, told, "operator")
        return site.client.status().links[0].drift

    rng = np.random.default_rng(3)
    assert not drift_after("run", told="run").alarms
    assert drift_after("run", told="cool").alarms == ["precision"]
    assert [each.reading for each in drift_after("prime").readings] == ["flow"]
    assert "flow 1" in run("status", *site.flags).stdout
    assert 'kind="readings",link="' in run("status", "--prometheus", *site.flags).stdout


def test_the_page_answers_only_its_own_origin_with_the_token(tmp_path):
    with review(tmp_path) as process:
        address = urlsplit(process.address)

        def status(path, body=b"{}", **headers):
            connection = http.client.HTTPConnection(address.netloc)
            connection.request("POST", path, body, headers)
            return connection.getresponse().status

        path = f"{address.path}api/next"
        assert status(path) == status(path, Origin=f"http://{address.netloc}") == 200
        assert status("/api/next") == status("/wrong/api/next") == 403
        assert status(path, Origin="http://localhost:1") == status(path, Origin="null") == 403
        assert status(path, Host="plant.example") == 403
        assert status(f"{address.path}api/label", b'{"id": 5}') == status(path, b"[") == 422


def test_each_topic_comes_once_before_any_comes_again(tmp_path, default):
    topics = ["the mist collector hums", "a forklift blocks the dock", "rain gets through the roof"]
    texts = [
        f"{topic} {when}" for topic in topics for when in ("today", "again", "at night", "now")
    ]
    requests = [parse_request({"situation": x, "options": ["ship", "scrap"]}) for x in texts]
    lines = [journal.line_of("line", each, default.model.decide(each)) for each in requests]
    journal.Segment.new(tmp_path, "decisions", 1).path.write_bytes(b"".join(lines))
    text_of = {journal.entry_id(line.rstrip()): x for line, x in zip(lines, texts, strict=True)}
    items = run_json("review", "queue", "--most", 99, "--journal", tmp_path)["items"]
    order = [text_of[item["id"]] for item in items]
    assert sorted(order) == sorted(texts)
    assert {text[:9] for text in order[:3]} == {topic[:9] for topic in topics}


def test_stored_labels_are_read_and_the_id_of_an_old_entry_lasts():
    stored = ROOT / "tests/models/review/labels_version_1"
    assert standing("--journal", stored) == {"c024ed3a1c982c": "call the fitter"}
    old = ROOT / "tests/bridge/service/journal_version_1"
    [item] = run_json("review", "queue", "--journal", old)["items"]
    assert item["id"] == "c024ed3a1c982c"
