"""A camera. Other links ask about its present picture, and it can also decide by itself."""

import logging
from typing import Annotated

import numpy as np
from msgspec import Meta

from edge_decide.errors import LinkError, require
from edge_decide.inputs import pictures
from edge_decide.request.frames import NO_PICTURE, Frame, Pixels
from edge_decide.request.request import Situation
from edge_decide_bridge.dispatch.dispatcher import Dispatcher
from edge_decide_bridge.links.base import Link, LinkConfig, Service
from edge_decide_bridge.links.source import Source, check_name, ticks
from edge_decide_bridge.secrets import read_secret
from edge_decide_bridge.sources.video import Video, VideoSettings
from edge_decide_bridge.transport.stop import Stop

_log = logging.getLogger(__name__)

_FIRST_PICTURE_S = 3.0
_LOOK_EVERY_MS = 100
_THUMBNAIL = (32, 24)
_CHANGE = 16
"""Of 255, in any pixel of the thumbnail."""


class CameraConfig(VideoSettings, LinkConfig, frozen=True, kw_only=True):
    name: str = "camera"
    every_ms: Annotated[float, Meta(ge=1, le=86_400_000)] | None = None
    on_change: bool = False
    menu: str = ""
    model: str | None = None

    example = """
        # A request that brings no frame is about this camera's present picture.
        #[[camera]]
        #device = "/dev/v4l/by-id/usb-example-video-index0"  # or url = "rtsp://192.0.2.9/stream"
        #max_age_ms = 1000  # an older picture is an abstention
        #every_ms = 500  # it also decides by itself, this often
        #on_change = false  # true: but only when the picture has changed
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name(self.name)

    def open(self, service: Service) -> Link:
        return CameraLink(self)

    def check(self, *, on_device: bool) -> None:
        if on_device:
            require("av", "camera", "a camera")
            if self.password_file:
                read_secret(self.password_file)

    @property
    def cameras(self) -> tuple[str, ...]:
        return (self.device,) if self.device else ()


class CameraLink(Source):
    kind = "camera"

    def __init__(self, config: CameraConfig) -> None:
        self.name, self._config, self._is_open = config.name, config, False
        self._video = Video(config.name, config, self._log_state)
        self._video.wait(_FIRST_PICTURE_S)
        self._is_open = True

    @property
    def failure(self) -> LinkError | None:  # type: ignore[override]
        return self._video.failure

    def join(self, dispatcher: Dispatcher) -> None:
        dispatcher.cameras = {**dispatcher.cameras, self.name: self._video.present}
        dispatcher.sources += [self.name] * bool(self._config.every_ms or self._config.on_change)

    def serve(self, dispatcher: Dispatcher, stop: Stop) -> None:
        config, decided, model = self._config, None, None
        if not (config.every_ms or config.on_change):
            stop.wait()
        for _ in ticks((config.every_ms or _LOOK_EVERY_MS) / 1000, stop):
            with self.noting_errors(dispatcher):
                frame, now = self._video.present(), dispatcher.assigned(self.name).model
                look = _thumbnail(frame, dispatcher, self.name) if config.on_change else None
                if look is None or now is not model or _has_changed(look, decided):
                    self.decide(dispatcher, config.menu, Situation(), frame)
                    decided, model = look, now

    def close(self) -> None:
        self._video.close()

    def _log_state(self) -> None:
        if self._is_open and (failure := self.failure):
            _log.error("%s", failure)
        elif self._is_open:
            _log.info("%s: it gives pictures now", self.name)


def _thumbnail(frame: Frame, dispatcher: Dispatcher, link: str) -> Pixels:
    """Of the region that the model reads. It is empty where there is no picture."""
    if frame == NO_PICTURE:
        return np.zeros(0, np.uint8)
    vision = dispatcher.assigned(link).model.manifest.vision
    return pictures.decoded([frame], _THUMBNAIL, (vision.region or None) if vision else None)[0]


def _has_changed(look: Pixels, before: Pixels | None) -> bool:
    if before is None or look.shape != before.shape:
        return True
    return bool(abs(look.astype(np.int16) - before).max(initial=0) > _CHANGE)
