"""The present picture of a V4L2 device, an RTSP stream or a video file, through PyAV."""

import errno
import io
import math
import re
import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote, urlsplit

from msgspec import Meta, Struct

from edge_decide.errors import LinkError, quoted, require
from edge_decide.request.frames import NO_PICTURE, Frame
from edge_decide_bridge.secrets import read_secret

if TYPE_CHECKING:
    from av import VideoFrame

_OPEN_S, _READ_S, _REOPEN_S = 10.0, 3.0, 1.0
_DRIFT = 0.001
"""How much slower than this device's a camera's clock may run."""
_QUALITY = 90


class VideoSettings(Struct, frozen=True, kw_only=True):
    device: str | None = None
    url: str | None = None
    video_file: str | None = None
    password_file: str | None = None
    size: str | None = None
    fps: Annotated[float, Meta(gt=0, le=1000)] | None = None
    format: str | None = None
    """These three choose one of a device's modes."""
    loop: bool = False
    max_age_ms: Annotated[float, Meta(gt=0, le=3_600_000)] = 1000
    frozen_s: Annotated[float, Meta(ge=0)] = 5
    """A sensor's noise changes every picture, so one that stays the same this long is frozen."""

    def __post_init__(self) -> None:
        if [self.device, self.url, self.video_file].count(None) != 2:
            raise _bad("a camera needs one of device, url and video_file. Give exactly one")
        if self.url and not re.match(r"(?i)rtsps?://[^/?#\s\[\]]+|rtsps?://[^/?#\s]*\[", self.url):
            raise _bad("a camera's url is for RTSP. Write it like rtsp://192.0.2.9:554/stream")
        user = re.match(r"\w+://(.*)@", self.url or "")
        if user and ":" in user[1]:
            advice = "Leave only the user's name in it, and put the password into password_file"
            raise _bad(f"others could read a password in the camera's url. {advice}")
        if self.password_file and not user:
            raise _bad("password_file needs a user's name. Write rtsp://NAME@192.0.2.9/stream")
        if not self.device and (self.size or self.fps or self.format):
            raise _bad("size, fps and format are for a device. Leave them out")
        if self.size and not re.fullmatch(r"[0-9]{1,4}x[0-9]{1,4}", self.size):
            raise _bad(f"{quoted(self.size)} is no size. Write it like 640x480")


def settings_of(source: str) -> dict[str, Any]:
    """From the one word that names it on a command line."""
    if "://" in source:
        return {"url": source}
    return {"device" if source.startswith("/dev/") else "video_file": str(Path(source).absolute())}


class _Shot:
    def __init__(self, picture: "VideoFrame", taken: float, changed: float) -> None:
        self.picture, self.taken, self.changed = picture, taken, changed
        self.as_jpeg: Frame | None = None


class Video:
    """A thread reads every frame, so that none waits in a buffer, and reopens what was lost."""

    def __init__(self, name: str, settings: VideoSettings, on_change: Callable[[], object]) -> None:
        """`on_change` is called when it goes away or comes back."""
        for package in ("av", "PIL"):
            require(package, "camera", "a camera")
        self._name, self._settings, self._on_change = name, settings, on_change
        self._password = read_secret(settings.password_file) if settings.password_file else None
        self._shot: _Shot | None = None
        self._lost: LinkError | None = None
        self.has_ended = False
        self._lock, self._closed, self._tried = (
            threading.Lock(),
            threading.Event(),
            threading.Event(),
        )
        self._thread = threading.Thread(target=self._run, name=f"{name} video", daemon=True)
        self._thread.start()

    def wait(self, seconds: float = _OPEN_S + _READ_S) -> None:
        """For the first picture, or the first failure."""
        self._tried.wait(seconds)

    @property
    def failure(self) -> LinkError | None:
        return self._failure_of(self._shot)

    def present(self) -> Frame:
        """As a JPEG file, so that the journal holds exactly what was decided on."""
        if self._failure_of(shot := self._shot) or not shot:
            return NO_PICTURE
        with self._lock:
            if not shot.as_jpeg:
                image = shot.picture.reformat(format="rgb24", threads=1).to_image()  # type: ignore[no-untyped-call]
                if turn := shot.picture.rotation:  # as a phone's video has
                    image = image.rotate(turn, expand=True)
                image.save(file := io.BytesIO(), "JPEG", quality=_QUALITY)
                shot.as_jpeg = Frame(file.getvalue())
            return shot.as_jpeg

    def close(self) -> None:
        self._closed.set()
        self._thread.join(0.5)  # a silent camera would keep it for longer

    def _failure_of(self, shot: _Shot | None) -> LinkError | None:
        settings, now = self._settings, time.monotonic()
        if not shot:
            return self._lost or self._missing("has given no picture yet", "Wait for it")
        if now - shot.taken > settings.max_age_ms / 1000:
            cause = f"has no picture newer than {settings.max_age_ms:g} ms"
            return self._missing(cause, "Check it, lower its resolution, or raise max_age_ms")
        if 0 < settings.frozen_s < now - shot.changed:
            cause = f"has given the very same picture for {settings.frozen_s:g} s"
            return self._missing(cause, "Restart it. If that is normal for it, set frozen_s = 0")
        return None

    def _run(self) -> None:
        import av

        self._seen, self._changed = -1, 0.0
        while not self._closed.is_set():
            try:
                self._read()
                if self._settings.video_file and self._settings.loop and self._shot:
                    continue
                self.has_ended = bool(self._settings.video_file)
                lost = self._missing("has ended", "Start it again")
            except (av.FFmpegError, OSError) as error:  # its whole text would show the password
                lost = self._missing(f"cannot be read ({error.strerror})", _advice(error.errno))
            except LinkError as error:
                lost = error
            self._shot, was, self._lost = None, self._lost, lost
            self._tried.set()
            if not (self._closed.is_set() or (was and was.message == lost.message)):
                self._on_change()
            if self.has_ended or self._closed.wait(_REOPEN_S):
                return

    def _read(self) -> None:
        import av

        settings, start, last = self._settings, math.inf, time.monotonic()
        with av.open(**self._opening(), timeout=(_OPEN_S, _READ_S)) as container:
            if not container.streams.video:
                raise self._missing("holds no video", "Name another")
            stream = container.streams.video[0]
            stream.codec_context.thread_count = 1  # each further one holds a frame back
            for number, picture in enumerate(container.decode(stream)):
                now = time.monotonic()
                own = (
                    picture.time
                    if picture.pts is not None
                    else number / (stream.guessed_rate or 25)
                )
                # The frame that came soonest after its time shows when that time began.
                if settings.video_file:
                    start = now - own if number == 0 else start
                    self._closed.wait(start + own - now)
                else:
                    start, last = min(now - own, start + _DRIFT * (now - last)), now
                if self._closed.is_set():
                    return
                if now - start - own > settings.max_age_ms / 1000 + _READ_S:
                    raise self._missing("has fallen behind", "Lower its resolution or its rate")
                if not picture.is_corrupt:
                    self._take(picture, start + own)

    def _take(self, picture: "VideoFrame", taken: float) -> None:
        plane = picture.planes[0]
        if (seen := zlib.crc32(memoryview(plane))) != self._seen:
            self._seen, self._changed = seen, time.monotonic()
        self._shot, was_lost, self._lost = _Shot(picture, taken, self._changed), self._lost, None
        self._tried.set()
        if was_lost:
            self._on_change()

    def _opening(self) -> dict[str, Any]:
        settings = self._settings
        if settings.video_file:
            return {"file": f"file:{settings.video_file}"}
        if settings.url:
            url = urlsplit(settings.url)
            if self._password:
                user, _, host = url.netloc.rpartition("@")
                url = url._replace(netloc=f"{user}:{quote(self._password, safe='')}@{host}")
            options = {
                "rtsp_transport": "tcp",
                "allowed_media_types": "video",
                "fflags": "nobuffer",
            }
            return {"file": url.geturl(), "options": options | {"analyzeduration": "100000"}}
        mode = {
            "video_size": settings.size,
            "framerate": settings.fps,
            "input_format": settings.format,
        }
        options = {name: str(value) for name, value in mode.items() if value}
        return {"file": settings.device, "format": "v4l2", "options": options}

    def _missing(self, cause: str, advice: str) -> LinkError:
        return LinkError("port_missing", f"the camera {quoted(self._name)} {cause}. {advice}")


def _advice(code: int | None) -> str:
    return {
        errno.EBUSY: "Stop the program or service that has it open",
        errno.EACCES: "Check the password, or for a device that this user is in the group video",
    }.get(code or 0, "Check that it is there, and its address, user and password")


def _bad(message: str) -> LinkError:
    return LinkError("bad_setting", message)
