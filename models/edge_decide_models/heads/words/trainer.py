"""Trains the `words` head. It learns from the encoder, and then does without it."""

from collections.abc import Sequence
from pathlib import Path

from edge_decide.heads.text.head import LANDMARKS
from edge_decide_models.heads.base import Fit
from edge_decide_models.heads.text.trainer import TextTrainer


class WordsTrainer(TextTrainer):
    knows_new_options = has_two_stages = False

    def fit(self, rows: Sequence[int], scratch: Path) -> Fit:
        return Fit(self._first_stage(rows, LANDMARKS))
