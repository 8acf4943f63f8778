import errno
import gzip
import json
import math
import os
import random
import re
import resource
import shutil
import stat
import threading
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_decide import DataError, Decider, LinkError, RequestError, journal
from edge_decide.request.request import parse_request
from edge_decide_bridge import LinkMenu, SerialClient, SocketClient
from edge_decide_bridge.dispatch.journaling import QUEUED_BYTES
from edge_decide_bridge.service import journal_writer as journaling
from edge_decide_bridge.service.config import JournalConfig
from edge_decide_bridge.service.journal_writer import JournalWriter
from edge_decide_models.data.reading import read_rows
from edge_decide_models.data.records import Source
from operating import command, command_json, entries, until
from support import BELT, JOBS, ROOT, cable, run, service
from tasks import FAULT_ROWS, FAULTS

VERSION_1 = ROOT / "tests/bridge/service/journal_version_1"
ASKED = {"situation": BELT, "options": JOBS}

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=12,
)


def writer(folder, **settings):
    return closing(JournalWriter(JournalConfig(path=str(folder), flush_s=0.05, **settings)))


def answer_line(situation, source="rule"):
    request = parse_request(ASKED | {"situation": situation})
    return journal.line_of("test", request, None, source, JOBS[0])


@given(VALUES, st.dictionaries(st.text(max_size=3), VALUES, max_size=2), st.text(min_size=1))
def test_any_request_is_read_back_as_it_was_parsed(situation, facts, text):
    options = [f"a{text}", {"id": "b", "description": text, "examples": [text], "facts": facts}]
    request = parse_request({"situation": [1, situation], "options": options, "stream": text})
    line = journal.line_of(text, request, None, "rule", None)
    assert line.count(b"\n") == 1
    assert parse_request(json.loads(line)["request"]) == request


def test_a_journal_of_version_1_opens_whole():
    told, recorded, own = entries(VERSION_1, "answers")
    assert (told.source, told.answer, told.decision.reason) == ("operator", None, "no_fit")
    assert (own.source, own.link, own.time) == ("model", "plc", "2026-12-31T10:00:02.000+00:00")
    request = parse_request(recorded.request)
    assert request.situation.text == "load: 80; people x: 1.5"
    assert request.question.options[0].facts[0].value == 3
    assert [entry.decision.best for entry in entries(VERSION_1, "decisions")] == ["drain it"]
    assert [row.label for row in read_rows(Source(VERSION_1), print)] == [None, "A"]


def test_it_is_off_until_configured(socket_path):
    with service("--socket", socket_path), SocketClient(socket_path) as client:
        decision = client.decide(BELT, JOBS)
        with pytest.raises(RequestError, match="--journal"):
            client.tell(decision, JOBS[0], "rule")
        assert (decision.ticket, client.status().journal) == (None, None)


def test_record_beside_the_rules_train_compare_and_switch_over(models, short_path):
    folder, socket_path, model = (short_path / name for name in ("journal", "socket", "model"))
    menu, codes = LinkMenu(list(FAULTS)), list(FAULTS)
    command_json("model", "install", models.stock.pack, "--folder", model)
    flags = ["--socket", socket_path, "--journal", folder, "--model", model]
    with (
        cable() as (host, port),
        service("--serial", port, *flags, umask=0o077),
        SerialClient(host) as line,
        SocketClient(socket_path) as local,
    ):
        for number, row in enumerate(FAULT_ROWS):
            text, right = row["situation"], codes.index(row["label"])
            asked = {"situation": text, "options": codes}
            if number % 4 == 0:
                line.record(menu, text, right, "rule")
            elif number % 4 == 1:
                line.tell(line.choose(menu, text), right, "operator")
            elif number % 4 == 2:
                local.record(asked, codes[right], "rule")
            else:
                local.tell(local.decide(**asked), codes[right], "operator")
            for _ in range(2):  # were these learned from, they would win
                local.record(asked, codes[right - 1], "model")
        until(lambda: local.status().journal.written == 3.5 * len(FAULT_ROWS))

        trained = command("train", folder, "--out", short_path / "new")
        assert "skipped 144 answers whose source is the model" in trained.stderr
        assert "read 72 rows with 3 labels" in trained.stderr
        assert command_json("eval", folder, "--model", short_path / "new")["accuracy"] == 1
        assert command_json("eval", folder, "--link", port)["rows"] == 36
        assert command_json("replay", folder)["decisions"] == {
            "entries": 36,
            "changed": 0,
            "changes": [],
        }
        replayed = command_json("replay", folder, "--model", short_path / "new", "--link", port)
        assert (replayed["decisions"]["changed"], replayed["answers"]["changed"]) == (18, 0)
        assert (
            "6  (none) -> K2"
            in command("replay", folder, "--model", short_path / "new", "--link", port).stdout
        )

        command_json("model", "install", short_path / "new", "--folder", model, *flags[:2])
        assert line.choose(menu, "the belt slips at the dock").choice == 0
    modes = {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert (stat.S_IMODE(folder.stat().st_mode), modes) == (0o750, {0o640})


def test_tell_and_record_as_json(models, short_path):
    def refusal(call, *arguments):
        with pytest.raises(RequestError) as caught:
            call(*arguments)
        return caught.value.code

    flags = ["--socket", short_path / "s", "--journal", short_path / "j"]
    with SocketClient(short_path / "s") as client, SocketClient(short_path / "s") as another:
        with service(*flags, "--model", models.text.bundle):
            decision = client.decide({"note": BELT, "amps": math.nan}, ["K1", "K2"])
            assert refusal(client.tell, decision, "K3", "rule") == "bad_request"
            assert refusal(client.tell, decision, "K1", "me") == "bad_request"
            another.tell(decision, None, "operator")
            assert refusal(client.tell, decision, "K1", "rule") == "already_told"
            assert refusal(client.record, {"situation": BELT}, "K9", "rule") == "bad_request"
            client.record({"situation": BELT}, "K3", "rule")
            assert "is in use" in run("serve", "--tcp", 0, *flags[2:]).stderr
        with service(*flags):
            client.decide(BELT, JOBS)
            assert refusal(client.tell, decision, "K1", "rule") == "not_held"
    told, recorded = entries(short_path / "j", "answers")
    assert (told.answer, told.decision.bad_facts) == (None, ("amps",))
    assert recorded.request["options"] == ["K1", "K2", "K3"]


def test_an_answer_may_be_spelled_as_a_label_may(short_path):
    flags = ["--socket", short_path / "s", "--journal", short_path / "j"]
    with service(*flags), SocketClient(short_path / "s") as client:
        for answer in ("1", 1, "1.0"):
            client.tell(client.decide(BELT, ["0.0", "1.0"]), answer, "operator")
    assert [entry.answer for entry in entries(short_path / "j", "answers")] == ["1.0"] * 3


def test_a_full_disk_stops_the_journal_and_not_the_decisions(short_path):
    with (
        service("--socket", short_path / "s", "--journal", short_path / "j") as process,
        SocketClient(short_path / "s") as client,
    ):
        unlimited = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (400, unlimited[1]))
        client.record(ASKED, JOBS[0], "rule")
        with pytest.raises(RequestError, match="File too large") as refused:
            client.record(ASKED, JOBS[1], "rule")
        assert client.decide(BELT, JOBS).choice == JOBS[0]
        assert (refused.value.code, client.status().journal.dropped) == ("journal_failed", 2)
        assert "JOURNAL STOPPED" in command("status", "--socket", short_path / "s").stdout

        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, unlimited)
        until(lambda: not client.status().journal.failure)
        client.record(ASKED, JOBS[2], "rule")
    assert [entry.answer for entry in entries(short_path / "j")] == [JOBS[0], JOBS[2]]


def offered(journal_writer, sources):
    """The situations of the answers that it acknowledged, by their source."""
    taken = {source: [] for source in sources}
    for number, source in enumerate(sources):
        with suppress(RequestError):
            journal_writer.append("answers", answer_line(f'"operator" {number}', source))
            taken[source].append(f'"operator" {number}')
    return taken


def held(folder, source):
    return [e.request["situation"] for e in entries(folder, "answers") if e.source == source]


def test_all_that_was_acknowledged_is_there_after_a_stop_on_a_full_disk(tmp_path, monkeypatch):
    room, pwrite = [50_000], os.pwrite

    def filling(file, data, at):
        if not room[0]:
            raise OSError(errno.ENOSPC, "full")
        written = pwrite(file, data[: room[0]], at)
        room[0] -= written
        return written

    monkeypatch.setattr(os, "pwrite", filling)
    with writer(tmp_path) as journal_writer:
        taken = offered(journal_writer, ["rule"] * 2000)["rule"]
    assert (held(tmp_path, "rule"), 100 < len(taken) < 2000) == (taken, True)


def test_an_operators_answers_outlast_the_cap_and_all_that_goes_is_counted(tmp_path, caplog):
    caplog.set_level("INFO")
    sources = random.Random(0).choices(["rule", "operator"], [9, 1], k=9000)
    with writer(tmp_path, max_mb=1) as journal_writer:
        taken = offered(journal_writer, sources)
    status, by_rules = journal_writer.status(), held(tmp_path, "rule")
    assert held(tmp_path, "operator") == taken["operator"]
    assert by_rules == taken["rule"][-len(by_rules) :]
    assert status.rotated == len(taken["rule"]) - len(by_rules) > 0
    assert status.dropped == 9000 - len(entries(tmp_path))
    assert sum(map(int, re.findall(r"so (\d+) entries", caplog.text))) == status.rotated
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 1e6


def test_operators_answers_do_not_make_the_rules_give_way_to_decisions(tmp_path):
    with writer(tmp_path, max_mb=1) as journal_writer:
        offered(journal_writer, ["operator"] * 2200)
        for _ in range(40):
            journal_writer.append("decisions", answer_line("x" * 9999))
        until(lambda: not journal_writer.status().waiting)
        offered(journal_writer, ["rule"] * 600)
    assert len(held(tmp_path, "rule")) == 600


def test_once_operators_fill_the_cap_it_refuses_until_there_is_room(tmp_path):
    taken, folder = [], tmp_path / "journal"
    for _ in range(2):
        with writer(folder, max_mb=1) as journal_writer:
            taken += offered(journal_writer, ["operator"] * 5000)["operator"]
    assert (held(folder, "operator"), 3000 < len(taken) < 5000) == (taken, True)
    with writer(folder, max_mb=1) as journal_writer:
        with pytest.raises(RequestError, match="Move them away"):
            journal_writer.append("answers", answer_line(BELT * 99, "operator"))
        min(folder.iterdir()).rename(tmp_path / "away")
        until(lambda: not journal_writer.status().failure)
        journal_writer.append("answers", answer_line(BELT * 99, "operator"))


def test_a_disk_that_hangs_holds_nobody_up_and_loses_nothing_it_took(tmp_path, monkeypatch):
    release, taken = threading.Event(), 0
    monkeypatch.setattr(os, "fdatasync", lambda _: release.wait())
    line = answer_line("x" * 60_000)
    with writer(tmp_path) as journal_writer:
        try:
            for _ in range(100):
                journal_writer.append("answers", line)
                taken += 1
        except RequestError as error:
            cause = error.message
        finally:
            release.set()
    assert "not keeping up" in cause
    assert len(entries(tmp_path)) == taken == QUEUED_BYTES // len(line)


def test_the_cap_holds_across_restarts_and_decisions_do_not_push_answers_out(tmp_path, default):
    rng, decision, sent = random.Random(0), default.decide(**ASKED), 0
    (tmp_path / "notes.txt").write_text("mine")
    for _ in range(3):
        with writer(tmp_path, max_mb=1) as journal_writer:
            journal_writer.append("answers", answer_line("precious"))
            for _ in range(400):
                sent += 1
                asked = {"situation": "x" * rng.randint(1, 5000), "id": sent}
                line = journal.line_of("test", parse_request(asked), decision)
                journal_writer.append("decisions", line)
        size = sum(each.path.stat().st_size for each in journal.segments(tmp_path))
        assert 0.85e6 < size <= 1e6
    kept = [entry.request["id"] for entry in entries(tmp_path, "decisions")]
    assert kept == list(range(kept[0], sent + 1))
    assert len(entries(tmp_path, "answers")) == 3
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("clear", ["folder", "files"])
def test_it_goes_on_when_someone_takes_its_files_away(tmp_path, clear):
    folder = tmp_path / "journal"
    with writer(folder) as journal_writer:
        journal_writer.append("answers", answer_line("first"))
        until(lambda: journal_writer.status().written)
        shutil.move(folder if clear == "folder" else next(folder.iterdir()), tmp_path / "taken")
        journal_writer.append("answers", answer_line("second"))
        until(lambda: journal_writer.status().written == 2)
    found = [
        entry.request["situation"]
        for at in ("taken", "journal")
        for entry in entries(tmp_path / at)
    ]
    assert found == ["first", "second"]


@pytest.mark.parametrize("in_place", [True, False])
def test_it_goes_on_when_someone_edits_its_file(tmp_path, in_place):
    with writer(tmp_path) as journal_writer:
        journal_writer.append("answers", answer_line("a wrong label"))
        until(lambda: journal_writer.status().written)
        [path] = tmp_path.iterdir()
        if not in_place:
            path.unlink()
        path.write_bytes(answer_line("mended"))
        journal_writer.append("answers", answer_line("next"))
    assert [entry.request["situation"] for entry in entries(tmp_path)] == ["mended", "next"]


def test_a_line_that_came_during_a_slow_flush_has_that_wait_counted(tmp_path, monkeypatch):
    now, syncs = [1.0], []
    monkeypatch.setattr(journaling, "time", SimpleNamespace(monotonic=lambda: now[0]))

    def slow_sync(_):
        if not syncs:
            journal_writer.append("answers", answer_line("second"))
        syncs.append(now[0])
        now[0] += 0.03  # each is within flush_s, and two are not

    monkeypatch.setattr(os, "fdatasync", slow_sync)
    with writer(tmp_path) as journal_writer:
        journal_writer.append("answers", answer_line("first"))
        until(lambda: len(syncs) == 2)
    assert journal_writer.status().late_flushes == 1


def test_retries_on_a_full_disk_leave_no_trail_of_files(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "pwrite", full)
    with writer(tmp_path, max_mb=1) as journal_writer:
        journal_writer.append("decisions", answer_line("x" * 65_000))
        until(lambda: journal_writer.status().write_errors > 3)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_record_that_no_model_can_read_does_not_spoil_the_journal(tmp_path):
    (tmp_path / "answers-00000001.jsonl").write_bytes(answer_line(BELT) + answer_line("a " * 9000))
    assert command_json("eval", tmp_path)["rows"] == 1
    assert "skipped 1 row" in command("train", tmp_path, "--out", tmp_path / "model").stderr


def test_a_folder_that_cannot_be_made_yet_is_tried_again(tmp_path):
    (tmp_path / "disk").touch()
    with writer(tmp_path / "disk/journal") as journal_writer:
        assert "Not a directory" in journal_writer.status().failure
        (tmp_path / "disk").unlink()
        until(lambda: not journal_writer.status().failure)
        with pytest.raises(LinkError, match="in use"), writer(tmp_path / "disk/journal"):
            pass


def test_a_file_cut_anywhere_gives_its_whole_lines_and_says_so(tmp_path):
    lines = [answer_line(text) for text in ("één", "two")]
    whole = b"".join(lines)
    for size in range(len(whole) + 1):
        for tail in (b"", b"\0" * 9):
            (tmp_path / "answers-00000001.jsonl").write_bytes(whole[:size] + tail)
            notes = []
            found = len(list(journal.read_entries(tmp_path, notes.append)))
            ends = [len(lines[0]), len(whole)]
            assert found == sum(size >= end - (not tail) for end in ends)
            assert bool(notes) == bool(tail or size not in (0, *ends, *(end - 1 for end in ends)))


def test_it_is_read_as_people_carry_it(tmp_path):
    data = (VERSION_1 / "answers-00000002.jsonl").read_bytes()
    (tmp_path / "answers-00000002.jsonl.gz").write_bytes(gzip.compress(data))
    (tmp_path / "answers-00000002.jsonl").write_bytes(data)
    (tmp_path / "renamed.txt").write_bytes(b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"))
    for path in (tmp_path, *tmp_path.iterdir()):
        assert [row.label for row in read_rows(Source(path), print)] == [None, "A"]
    (tmp_path / "answers-00000002.jsonl").write_bytes(data + answer_line("since the copy"))
    assert len(read_rows(Source(tmp_path), print)) == 3


def test_files_of_other_starts_and_renamed_ones_can_be_put_together(tmp_path):
    (all_ := tmp_path / "all").mkdir()
    for week in range(3):
        with writer(tmp_path / "journal") as journal_writer:
            journal_writer.append("answers", answer_line(f"week {week}"))
        [path] = (tmp_path / "journal").iterdir()
        path.replace(all_ / path.name.replace(".", " (2)." if week == 2 else "."))
    (all_ / "monday.jsonl").touch()
    notes = []
    assert len(read_rows(Source(all_), notes.append)) == 3
    assert "monday.jsonl" in notes[0]


def test_what_cannot_be_learned_from_is_explained(tmp_path):
    with pytest.raises(DataError, match="no journal in it"):
        read_rows(Source(tmp_path), print)
    for data, cause in [
        (answer_line(BELT, "model"), "no answer from a rule or an operator"),
        (2 * answer_line(BELT).decode().encode("utf-16"), "in UTF-8"),
        (b'{"journal": 2}', "format 2.*Upgrade"),
    ]:
        (tmp_path / "answers-00000001.jsonl").write_bytes(data)
        with pytest.raises(DataError, match=cause):
            read_rows(Source(tmp_path), print)


def test_replay_counts_a_request_that_the_new_model_refuses(models, tmp_path):
    request = parse_request({"situation": "the belt slips"})
    decision = Decider.load(models.text.bundle).model.decide(request)
    (tmp_path / "decisions-00000001.jsonl").write_bytes(journal.line_of("s", request, decision))
    assert "1  K1 -> (no_options)" in command("replay", tmp_path).stdout
