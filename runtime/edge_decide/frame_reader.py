"""The frame reader: a picture in, and rows out that the options attend to beside the facts.

Its networks are written once, in `edge_decide_models.seeing.networks`. Each bundle has its own
graphs, since their shapes follow the size of its pictures.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from edge_decide import blanks, pictures
from edge_decide.errors import EdgeDecideError, ModelError, RequestError
from edge_decide.frames import Frame, Pixels
from edge_decide.heads import State
from edge_decide.heads.facts import GIST_ROWS
from edge_decide.manifest import File, Vision
from edge_decide.menu import Menu
from edge_decide.onnx_session import Floats, Session
from edge_decide.reading import Reading
from edge_decide.request import Situation
from edge_decide.schema import keyed

FRAMES = "frames"
"""What `bad_facts` calls a picture."""
SUMMARY = 256
"""The numbers that a stream keeps of each frame."""


class Seen(Struct, frozen=True):
    rows: Floats
    summary: Floats


class FrameReader:
    def __init__(self, vision: Vision, paths: Mapping[File, Path], looks: Floats) -> None:
        try:
            pictures.require_pillow()
        except EdgeDecideError as error:  # as for a back end, so that a service keeps its old model
            raise ModelError(error.code, error.message) from None
        self._vision, self._looks = vision, looks
        self._reader = _started(paths[vision.reader])
        self._memory = vision.memory and _started(paths[vision.memory])
        self.blank: State = None
        if vision.memory:
            self.blank = np.zeros((1, vision.slots, SUMMARY), np.float32)

    def look(self, frames: Sequence[Frame], situation: Situation, reading: Reading) -> None:
        """Add the frames to `reading`."""
        if not frames and self._vision.required:
            raise _no_picture()
        if frames and self._vision.needs:
            given = {key for key, _, _ in keyed(situation.facts)}
            reading.bad += [key for key in self._vision.needs if key not in given]
        if len(frames) > 1 and not self._memory:
            cause = f"there are {len(frames)} frames, and this model has no memory, so it reads one"
            raise RequestError("too_many", f"{cause}. Ask once for each")
        reading.pictures = pictures.decoded(frames, self._vision.size)
        if any(map(self._is_strange, reading.pictures)):
            reading.strange.append(FRAMES)

    def check_unseen(self, menu: Menu) -> None:
        """For a request with no frame."""
        if {*menu.learned_ids}.intersection(self._vision.needed_for):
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
        width, height = self._vision.size
        waves = 128 + 100 * np.sin(np.arange(height * width * 3) ** 1.5 / 3000)
        seen = self.encode(waves.astype(np.uint8).reshape(height, width, 3))
        rows, _ = self.recall([seen] * 3, None)
        return tuple(float(abs(each).mean()) / 4 for each in (seen.summary, rows[:GIST_ROWS], rows))

    def _is_strange(self, pixels: Pixels) -> bool:
        lacks_colour = not self._vision.reads_grey and blanks.is_grey(pixels)
        return lacks_colour or blanks.is_strange(pixels, self._looks)


def _no_picture() -> RequestError:
    advice = 'Give one in "frames", with --image, or in each labelled row'
    return RequestError("no_picture", f"this model decides that from a picture. {advice}")


def _started(graph: Path) -> Session:
    try:
        return Session(graph, keep_memory=True)
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        cause = f"this release cannot run the bundle's frame reader ({error})"
        raise ModelError("bundle_mismatch", f"{cause}. Upgrade, or train it again") from None


def refuse_frames() -> RequestError:
    cause = "this model was not trained on pictures, so it cannot read frames"
    return RequestError("unread_picture", f"{cause}. Leave them out, or name one that was")
