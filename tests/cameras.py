"""A camera to test with: MediaMTX, a real RTSP server, and H.264 that is sent to it."""

import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import av
import numpy as np

from operating import until
from plant import is_listening
from scenes import part

SIZE, RATE = (320, 240), 20
_SETTINGS = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
authInternalUsers:
- {{user: any, permissions: [action: publish]}}
- {{user: viewer, pass: "{password}", permissions: [action: read]}}
paths:
  belt:
"""
PASSWORD = "se@cr#et"


@contextmanager
def rtsp_server(program, port, folder):
    (settings := folder / "mediamtx.yml").write_text(_SETTINGS.format(port=port, password=PASSWORD))
    with subprocess.Popen([program, settings], cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            until(lambda: is_listening(port))
            yield process
        finally:
            process.kill()


class Belt:
    """Set `lies` to what the camera is to show. While it `is_frozen`, it repeats one picture."""

    def __init__(self):
        rng, self.lies, self.is_frozen, self._count = np.random.default_rng(9), "across", False, 0
        self._bars = {x: [part(x, rng, SIZE) for _ in range(2)] for x in ("across", "along")}

    def picture(self):
        self._count += not self.is_frozen
        return av.VideoFrame.from_ndarray(self._bars[self.lies][self._count % 2])


def _encoding(container):
    quick = {"preset": "ultrafast", "tune": "zerolatency", "qp": "15", "g": "1"}
    stream = container.add_stream("libx264", RATE, quick)
    stream.width, stream.height = SIZE
    return stream


def _send(container, stream, picture, number):
    picture.pts = number
    container.mux(stream.encode(picture))


def write_video(path, showing, is_frozen=False):
    """`showing` says how the bar lies in each frame."""
    belt = Belt()
    belt.is_frozen = is_frozen
    with av.open(path, "w") as container:
        stream = _encoding(container)
        for number, belt.lies in enumerate(showing):
            _send(container, stream, belt.picture(), number)
    return path


@contextmanager
def publishing(port):
    belt, done = Belt(), threading.Event()

    def publish():
        address, options = f"rtsp://127.0.0.1:{port}/belt", {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(address, "w", "rtsp", options) as container:
            stream, number, began = _encoding(container), 0, time.monotonic()
            while not done.wait(began + number / RATE - time.monotonic()):
                _send(container, stream, belt.picture(), number)
                number = max(number + 1, int((time.monotonic() - began) * RATE))

    (thread := threading.Thread(target=publish)).start()
    try:
        yield belt
    finally:
        done.set()
        thread.join()
