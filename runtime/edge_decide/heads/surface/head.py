"""A part is abnormal if any cell of its picture is far from those of the good parts."""

import numpy as np
from msgspec import Struct

from edge_decide.abstention.evidence import Scores
from edge_decide.cache import MIB, Cache
from edge_decide.encoders.picture import CELL, FRAMES, PictureEncoder
from edge_decide.heads.base import Head, HeadParts, Scorer, read_tensors
from edge_decide.heads.fixed import Openings, openings_for
from edge_decide.heads.normal.head import shares_of
from edge_decide.heads.surface.alignment import Template
from edge_decide.heads.surface.inspector import Inspector
from edge_decide.inputs.features import Features
from edge_decide.request.frames import Pixels
from edge_decide.request.menu import Ordered
from edge_decide.request.request import Question
from edge_decide.vectors import Floats, Numbers, State

_SOMETHING_ELSE = 0.8
"""With this share of its cells abnormal, it is no picture of the part."""
_PLACES = (
    ("top left", "top", "top right"),
    ("left", "middle", "right"),
    ("bottom left", "bottom", "bottom right"),
)


class Laid(Struct, frozen=True):
    """A picture, laid over the template and encoded."""

    rows: Floats
    warp: Numbers


def laid(pixels: Pixels, template: Template, pictures: PictureEncoder, *, moves: bool) -> Laid:
    """A texture has no place to be moved to."""
    warp = template.locate(pixels) if moves else np.eye(3)
    pixels = template.relit(template.laid_over(pixels, warp) if moves else pixels)
    return Laid(pictures.encode(pixels).rows, warp)


class SurfaceScorer(Scorer[tuple[Pixels, Openings], tuple[Laid, Openings]]):
    def __init__(self, parts: HeadParts) -> None:
        assert parts.pictures
        weights = read_tensors(parts.weights)
        self._parts, self._pictures = parts, parts.pictures
        self._template, self._moves = Template(weights["template"]), bool(weights["moves"].item())
        self._inspector, self._limits = Inspector.of(weights), weights["limits"][:, None, None]
        self.menu_cache = Cache[Question, Openings](MIB // 4)

    def tokenize(self, features: Features, question: Question) -> tuple[Pixels, Openings]:
        return features.pictures[0], openings_for(question, self._parts, self.menu_cache)

    def encode(self, job: tuple[Pixels, Openings]) -> tuple[Laid, Openings]:
        return laid(job[0], self._template, self._pictures, moves=self._moves), job[1]

    def score(self, job: tuple[Laid, Openings], state: State) -> tuple[Ordered, Scores]:
        part, openings = job
        maps = self._inspector.maps(part.rows, self._pictures.vision.grid)
        alarms = (maps / self._limits).max(axis=0)
        alarm, shown = float(alarms.max()), _as_photographed(alarms, part.warp)
        down, across = (
            3 * np.array(np.unravel_index(shown.argmax(), shown.shape)) + 1
        ) // shown.shape
        return openings.menu, openings.scores(
            shares_of(alarm, self._parts.learned),
            abnormal=(f"{FRAMES}: {_PLACES[down][across]}",) * (alarm > 1),
            strange_facts=(FRAMES,) * bool((alarms > 1).mean() > _SOMETHING_ELSE),
            map=shown,
        )

    def known_logits(self) -> tuple[float, ...]:
        return self._pictures.known_answers()


def _as_photographed(alarms: Floats, warp: Numbers) -> Floats:
    """Each cell goes to where it lay in the picture."""
    down, across = np.indices(alarms.shape).reshape(2, -1) + 0.5
    places = warp[1::-1] @ [CELL * across, CELL * down, np.ones(alarms.size)] // CELL
    shown = np.zeros_like(alarms)
    within = places.T.clip(0, np.subtract(alarms.shape, 1)).astype(np.intp)
    np.maximum.at(shown, tuple(within.T), alarms.ravel())
    return shown


HEAD = Head(
    SurfaceScorer,
    needs_encoder=False,
    reads_facts=True,
    reads_pictures=True,
    has_backbone=True,
    has_fixed_options=True,
    needs_labels=False,
)
