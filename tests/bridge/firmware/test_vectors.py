"""The clients and the device, held to the bytes in `docs/vectors.json`."""

import json
import re
import subprocess
from types import SimpleNamespace
from zlib import crc32

import pytest

from devices import Device
from edge_decide import Decision
from edge_decide.encoders.spans import TokenLimits
from edge_decide.request.request import parse_request
from edge_decide_bridge import LinkMenu
from edge_decide_bridge.dispatch import session
from hosts import CHost, PythonHost, request_of
from support import ROOT, run

VECTORS = json.loads((ROOT / "docs/vectors.json").read_bytes())
each_conversation = pytest.mark.parametrize(
    "steps", [pytest.param(each["steps"], id=each["name"]) for each in VECTORS["conversations"]]
)


def test_the_crcs():
    assert {text: f"{crc32(text.encode()):08X}" for text in VECTORS["crcs"]} == VECTORS["crcs"]


@each_conversation
@pytest.mark.parametrize("client", [CHost, PythonHost])
@pytest.mark.parametrize("piece", [1, 7, 9999])
def test_a_client(steps, client, piece, monkeypatch):
    monkeypatch.setattr(CHost, "EPOCH", 0)
    host, now, ticket = client(), 0, None
    for step in steps:
        host.start(step["call"] | {"ticket": ticket}, now)
        for line in step["wire"]:
            now += line.get("wait_ms", 0)
            heard = line.get("device", line.get("noise", "")).encode()
            for at in range(0, len(heard), piece):
                host.feed(heard[at : at + piece], now)
            written = b""
            while "host" in line and not written.endswith(b"\n"):
                outcome, sent = host.poll(now, piece)
                assert outcome is None
                assert sent
                written += sent
            assert written.decode() == line.get("host", "")
        outcome, _ = host.poll(now)
        ticket = outcome.pop("ticket", ticket)
        assert outcome == step["outcome"]


def test_the_micropython_client_on_its_own_interpreter(tool, tmp_path):
    run("firmware", tmp_path)
    script = ROOT / "tests/bridge/firmware/micropython_vectors.py"
    words = tool("micropython"), script, ROOT / "docs/vectors.json", tmp_path / "micropython"
    said = subprocess.run(words, capture_output=True, text=True, timeout=60).stdout
    assert said.splitlines() == [each["name"] for each in VECTORS["conversations"]]


@each_conversation
def test_the_device(steps, monkeypatch):
    def scripted(request, state):
        said = {"reason": None} | step.get("model", {"probabilities": {"any": 1}})
        best = max(said["probabilities"], key=said["probabilities"].get)
        return Decision(None, None if said["reason"] else best, best, model="", **said), state

    tags = re.findall(r"HELLO\|1\|[^*]*\|(\w+)\*", json.dumps(steps))
    monkeypatch.setattr(session.TAGS, "randrange", lambda *_: int(tags.pop(0), 16))
    manifest = SimpleNamespace(
        question=None, order=(), schema=None, has_memory=False, limits=TokenLimits()
    )
    named = VECTORS["named_menus"]
    device = Device(
        SimpleNamespace(id="0123456789ab", manifest=manifest, step=scripted),
        {name: LinkMenu(**menu) for name, menu in named.items()},
    )
    for step in steps:
        device.records.clear()
        for line in step["wire"]:
            if "restart" in line:
                device.restart()
            if "host" in line:
                reply = device.receive(line["host"].encode()).decode()
            assert reply == line.get("device", line.get("lost", reply))
        if step["call"]["verb"] != "TELL" and step["outcome"]["status"] != "refused":
            meant = parse_request(request_of(step["call"], named))
        seen = [device.asked[-1]] if "model" in step else [r.request for r in device.records]
        for request in seen:
            assert request.situation == meant.situation
            assert request.question.options == meant.question.options
            assert request.min_confidence == meant.min_confidence
        records = [{"answer": each.answer, "source": each.source} for each in device.records]
        assert records == ([step["record"]] if "record" in step else [])
