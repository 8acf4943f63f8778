"""A camera, from a real RTSP server or a video file, through the service, to its clients."""

import os
import select
import signal
import time

import numpy as np
import pytest

from cameras import PASSWORD, RATE, SIZE, publishing, rtsp_server, write_video
from edge_decide import RequestError
from edge_decide_bridge import SocketClient
from edge_decide_models import train
from hosts import CHost
from operating import entries, until
from plant import configured, free_port
from scenes import album, part
from support import Terminal, run, run_json, service

LIES = ["across", "along"]
ASK = {"verb": "DECIDE", "menu": {"options": LIES}, "situation": ""}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("bars"), np.random.default_rng(0)
    photos = album(folder / "photos", {x: [part(x, rng, SIZE) for _ in range(15)] for x in LIES})
    train(photos, folder / "model", picture_size=(96, 96))
    return folder / "model"


def asked(host, line, call):
    """By the C client."""
    host.start(call, 1000 * time.monotonic())
    while True:
        outcome, sent = host.poll(1000 * time.monotonic())
        if outcome:
            return outcome
        line.write(sent)
        if select.select([line.end], [], [], 0.02)[0]:
            host.feed(os.read(line.end, 4096), 1000 * time.monotonic())


def test_from_an_rtsp_server_to_the_c_client_and_through_its_restart(model, tool, short_path):
    port, host, program = free_port(), CHost(), tool("mediamtx")
    (short_path / "password").write_text(f"{PASSWORD}\n")
    camera = (
        f'url = "rtsp://viewer@127.0.0.1:{port}/belt"\npassword_file = "password"\nfrozen_s = 2'
    )

    def said():
        outcome = asked(host, line, ASK)
        return LIES[outcome["best"]] if outcome["status"] == "choice" else outcome["reason"]

    def failure():
        return client.status().links[1].failure or ""

    with Terminal() as line:
        flags = configured(
            short_path, model, f"[[camera]]\n{camera}\n[[serial]]\nport = '{line.name}'"
        )
        with service(*flags) as process, SocketClient(short_path / "socket") as client:
            assert said() == "bad_reading"
            with rtsp_server(program, port, short_path) as server, publishing(port) as belt:
                for belt.lies in LIES:
                    until(lambda: said() == belt.lies)
                assert (
                    asked(host, line, ASK | {"source": "rule", "answer": 1})["status"] == "recorded"
                )
                belt.is_frozen = True
                until(lambda: said() == "bad_reading" and "the very same picture" in failure())
                belt.is_frozen = False
                until(lambda: said() == "along")
                server.send_signal(signal.SIGSTOP)  # its connection stays open, and silent
                time.sleep(1.5)
                assert said() == "bad_reading"
                server.kill()
            assert (
                asked(host, line, ASK | {"source": "rule", "answer": 1})["reason"] == "no_picture"
            )
            with rtsp_server(program, port, short_path), publishing(port):
                assert until(lambda: (now := said()) != "bad_reading" and now) == "across"
            process.terminate()
            assert process.wait() == 0
            assert "se@" not in (log := process.log + process.stderr.read())
            assert "se%40" not in log
    assert run_json("eval", short_path / "journal", "--model", model)["accuracy"] == 1


def test_it_decides_by_itself_at_a_rate_or_on_a_change(model, short_path):
    video = write_video(short_path / "belt.mp4", [x for x in LIES for _ in range(2 * RATE)])
    tables = "".join(
        f'[[camera]]\nname = "{name}"\nvideo_file = "{video.name}"\n{when}\n'
        for name, when in {"timed": "every_ms = 100", "idle": "loop = true"}.items()
    )
    with (
        service(*configured(short_path, model, tables)),
        SocketClient(short_path / "socket") as client,
    ):
        assert client.decide(stream="idle").choice in LIES
        with pytest.raises(RequestError, match="several cameras"):
            client.decide()
        until(lambda: (last := client.status().links[1].last) and last.reason == "bad_reading")
        assert client.decide(stream="idle").choice in LIES
    own = [x.decision for x in entries(short_path / "journal") if x.link == "timed"]
    assert [*dict.fromkeys(each.choice for each in own)] == [*LIES, None]
    assert not any(x.link == "idle" for x in entries(short_path / "journal"))
    assert run_json("replay", short_path / "journal", "--model", model)["decisions"]["changed"] == 0


def test_a_still_scene_is_decided_once(model, short_path):
    video = write_video(short_path / "belt.mp4", [x for x in LIES for _ in range(2 * RATE)], True)
    flags = configured(short_path, model, f'[[camera]]\nvideo_file = "{video}"\non_change = true')
    with service(*flags), SocketClient(short_path / "socket") as client:
        until(lambda: (last := client.status().links[1].last) and last.reason)
    assert [x.decision.choice for x in entries(short_path / "journal")] == [*LIES, None]


def test_one_command_captures_labelled_photos(model, tmp_path):
    video, out = write_video(tmp_path / "belt.mp4", ["along"] * 10 * RATE), tmp_path / "photos"
    flags = "capture", video, "--out", out
    assert run(*flags, "--label", "along", "--count", 4, "--every", 0).returncode == 0
    typed = run(*flags, stdin=b"along\n\n../up\n")
    assert "cannot name a folder" in typed.stderr
    report = run_json("eval", out, "--model", model)
    assert (report["rows"], report["accuracy"]) == (6, 1)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("/dev/video99", "No such file"),
        ("/dev/null", "cannot be read"),
        (__file__, "cannot be read"),
        ("rtsp://viewer:hunter2@127.0.0.1:1/belt", "password_file"),
        ("http://127.0.0.1:1/belt", "is for RTSP"),
    ],
)
def test_a_camera_that_cannot_be_used_is_explained(source, words, tmp_path):
    result = run("capture", source, "--label", "a", "--out", tmp_path)
    assert result.returncode
    assert words in result.stderr
    assert "hunter2" not in result.stderr


def test_only_a_unit_with_a_camera_may_open_one(tmp_path):
    flags = "service", "install", "--root", tmp_path, "--dry-run"
    assert "char-81" not in run(*flags).stdout
    written = run(*flags, "--camera", "/dev/video0").stdout
    assert "DeviceAllow=char-81 rw" in written
    assert '\ndevice = "/dev/video0"' in written
