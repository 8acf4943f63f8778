"""The frame reader: a picture in, and out a row for each part of it and a summary.

It is a pretrained backbone, or a network from `edge_decide_models.vision.network`. Each bundle has
its own graphs, since their shapes follow the size of its pictures.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

from edge_decide.encoders import gpu
from edge_decide.encoders.base import CUDA_BACKEND
from edge_decide.encoders.session import OnnxSession
from edge_decide.errors import EdgeDecideError, ModelError, RequestError
from edge_decide.files import File
from edge_decide.inputs import blank_pictures, pictures
from edge_decide.inputs.features import Features
from edge_decide.inputs.pictures import Region
from edge_decide.inputs.schema import keyed
from edge_decide.request.frames import NO_PICTURE, Frame, Pixels
from edge_decide.request.menu import Menu
from edge_decide.request.request import Situation
from edge_decide.vectors import Floats, State

FRAMES = "frames"
"""What `bad_facts` calls a picture."""
SUMMARY = 256
"""The numbers that a stream keeps of each frame."""


GIST_ROWS = 4
"""A frame's first rows are of all of it, and of its past. Each other row is of one cell."""


CELL = 16
"""The side, in pixels, of the square that one row of a frame stands for."""
LONGEST_SIDE = 512
Side = Annotated[int, Meta(ge=CELL, le=LONGEST_SIDE, multiple_of=CELL)]


class Language(Struct, frozen=True):
    """The other half of a vision-language model."""

    graph: File
    tokenizer: File


class Vision(Struct, frozen=True):
    """How a model reads frames."""

    width: Side
    height: Side
    reader: File
    precision: str
    """One in fp16 runs on a GPU."""
    required: bool = True
    """Every training row had a frame."""
    needed_for: tuple[str, ...] = ()
    """Else, the options that training never offered without one."""
    needs: tuple[str, ...] = ()
    """And the facts that were beside every one."""
    reads_grey: bool = False
    """Training showed that it needs no colour, or had pictures without any."""
    memory: File | None = None
    history: Annotated[int, Meta(ge=0, le=16)] = 0
    """The frames from this many steps ago, and from twice as many, are read too."""
    lstm: bool = False
    backbone: str | UnsetType = UNSET
    """The published network that the reader is. Any other was learned from scratch."""
    region: Region | UnsetType = UNSET
    language: Language | UnsetType = UNSET

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def grid(self) -> tuple[int, int]:
        """The columns and lines of cells."""
        return self.width // CELL, self.height // CELL

    @property
    def slots(self) -> int:
        """Of a stream's state."""
        return 2 * self.history + self.lstm

    @property
    def files(self) -> list[File]:
        language = [self.language.graph, self.language.tokenizer] if self.language else []
        return [self.reader, *filter(None, [self.memory]), *language]


class Seen(Struct, frozen=True):
    rows: Floats
    summary: Floats


class PictureEncoder:
    def __init__(
        self, vision: Vision, paths: Mapping[File, Path], looks: Floats, threads: int = 1
    ) -> None:
        try:
            pictures.require_pillow()
        except EdgeDecideError as error:  # as for a back end, so that a service keeps its old model
            raise ModelError(error.code, error.message) from None
        self.vision, self.paths, self._looks, self._threads = vision, paths, looks, threads
        self._reader = self.started(vision.reader)
        self._memory = vision.memory and self.started(vision.memory)
        self.blank: State = None
        if vision.memory:
            self.blank = np.zeros((1, vision.slots, SUMMARY), np.float32)

    def started(self, graph: File) -> OnnxSession:
        if self.vision.precision == "fp16":
            return gpu.session(CUDA_BACKEND, self.paths[graph], graph.sha256)
        threads = self._threads if self.vision.backbone else 1  # the others are too quick to gain
        try:
            return OnnxSession(self.paths[graph], threads, keep_memory=not self.vision.language)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            cause = f"this release cannot run the bundle's frame reader ({error})"
            raise ModelError("bundle_mismatch", f"{cause}. Upgrade, or train it again") from None

    def look(self, frames: Sequence[Frame], situation: Situation, features: Features) -> None:
        """Add the frames to `reading`."""
        if not frames and self.vision.required:
            raise _no_picture()
        if frames and self.vision.needs:
            given = {key for key, _, _ in keyed(situation.facts)}
            features.bad += [key for key in self.vision.needs if key not in given]
        if len(frames) > 1 and not self._memory:
            cause = f"there are {len(frames)} frames, and this model has no memory, so it reads one"
            raise RequestError("too_many", f"{cause}. Ask once for each")
        features.pictures = pictures.decoded(frames, self.vision.size, self.vision.region or None)
        if NO_PICTURE in frames:
            features.bad.append(FRAMES)
        elif any(map(self._is_strange, features.pictures)):
            features.strange.append(FRAMES)

    def check_unseen(self, menu: Menu) -> None:
        """For a request with no frame."""
        if {*menu.learned_ids}.intersection(self.vision.needed_for):
            raise _no_picture()

    def encode(self, pixels: Pixels) -> Seen:
        rows, summary = self._reader.run_all(pixels=pixels[None])
        return Seen(rows[0], summary)

    def recall(self, frames: Sequence[Seen], state: State) -> tuple[Floats, State]:
        """The last frame's rows in the light of those before it, and the next state."""
        rows = frames[-1].rows
        if not self._memory or self.blank is None:
            return rows, None
        held = self.blank if state is None else state
        for seen in frames:
            recalled, held = self._memory.run_all(summary=seen.summary, state=held)
        rows = np.concatenate([rows[:GIST_ROWS] + recalled[0], rows[GIST_ROWS:]])
        return rows, held.copy()  # the copy holds none of the session's memory

    def known_answers(self) -> tuple[float, ...]:
        """Means, since int8 rounds single numbers differently on each CPU."""
        width, height = self.vision.size
        waves = 128 + 100 * np.sin(np.arange(height * width * 3) ** 1.5 / 3000)
        seen = self.encode(waves.astype(np.uint8).reshape(height, width, 3))
        rows, _ = self.recall([seen] * 3, None)
        return tuple(float(abs(each).mean()) / 4 for each in (seen.summary, rows[:GIST_ROWS], rows))

    def _is_strange(self, pixels: Pixels) -> bool:
        lacks_colour = not self.vision.reads_grey and blank_pictures.is_grey(pixels)
        return lacks_colour or blank_pictures.is_strange(pixels, self._looks)


def _no_picture() -> RequestError:
    advice = 'Give one in "frames", with --image, or in each labelled row'
    return RequestError("no_picture", f"this model decides that from a picture. {advice}")


def refuse_frames() -> RequestError:
    cause = "this model was not trained on pictures, so it cannot read frames"
    return RequestError("unread_picture", f"{cause}. Leave them out, or name one that was")
