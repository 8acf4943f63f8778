"""A log's columns as the rows of numbers that a head will read from each request."""

from collections import defaultdict

import numpy as np
from tqdm import tqdm

from edge_decide.encoders.base import WIDTH
from edge_decide.encoders.spans import TextEncoder
from edge_decide.encoders.words import Words
from edge_decide.heads.fixed import Openings, labels_of
from edge_decide.inputs.features import FeatureReader
from edge_decide.inputs.history import History
from edge_decide.inputs.rows import ABSENT, entries
from edge_decide.request.facts import Fact
from edge_decide.request.menu import Menu
from edge_decide.vectors import Indexes, Numbers
from edge_decide_models.data.columns import Column
from edge_decide_models.data.log import BLANK
from edge_decide_models.data.survey import Survey

_TOPIC_AXES, _LABEL_AXES = 24, 16
_GAP_STEPS = 5


def history_of(survey: Survey, rows: int) -> History:
    steps, clock = np.diff(survey.log.times)[np.diff(survey.log.runs) == 0], survey.clock
    if not (clock and (steps > 0).any()):
        return History(rows)
    gap = _GAP_STEPS * float(np.quantile(steps[steps > 0], 0.9, method="lower"))
    return History(rows, gap, clock.key, clock.unit_s)


class Matrix:
    def __init__(
        self, survey: Survey, question: Menu, text: TextEncoder | None, history: History | None
    ) -> None:
        assert survey.schema
        self.survey, self.log, self.schema = survey, survey.log, survey.schema
        self.history = history
        self.learned = question.learned_ids
        self.reader = FeatureReader(survey.schema, self.learned, as_text=False)
        self.offers = [Openings.of(menu, self.learned) for menu in self.log.menus]
        places: dict[str | None, int] = {
            each: at for at, each in enumerate(labels_of(self.learned))
        }
        places |= {None: len(places), BLANK: -1}
        self.labels = np.array([places[label] for label in self.log.labels.tolist()])
        """-1 for a row with none, and after the answers for one that no option fits."""
        self.label_count = len(places) - 2 + (None in self.log.labels)
        self._columns: dict[int, Numbers] = {}
        self.wordings: defaultdict[str, list[Indexes]] = defaultdict(list)
        """Each free text, with the rows that hold it."""
        for key, column in survey.columns.items():
            self._add(key, column)
        self.columns = np.array(sorted(self._columns), np.intp)
        """The places in a request's full row that vary in the log."""
        fields, scales = survey.schema.situation, self.reader.own_scales[0]
        self.steady_fields = {
            at: fields[key]
            for key, at in scales.items()
            if fields[key].required and at in self._columns
        }
        self.steady = np.array([*self.steady_fields], np.intp)
        """Of those, the readings that every row has."""
        self.directions, self.projection = np.zeros((0, WIDTH), np.float32), np.zeros((WIDTH, 0))
        self._of_texts = np.zeros((len(self.log), 0))
        if text and self.wordings:
            self._encode(Words(text))

    def __len__(self) -> int:
        return len(self.log)

    @property
    def reads_open(self) -> bool:
        """Where rows differ in what is open, that is part of the situation."""
        return len({offer.open.tobytes() for offer in self.offers}) > 1

    def take(self, columns: Indexes, rows: Indexes | slice = slice(None)) -> Numbers:
        found = np.empty((*self.labels[rows].shape, len(columns)))
        for at, column in enumerate(columns.tolist()):
            found[..., at] = self._columns[column][rows]
        return found

    def rows(self, rows: Indexes) -> Numbers:
        """As the `table` head lays them out."""
        offered = np.array([offer.open for offer in self.offers])[self.log.menu_of[rows]]
        parts = self.take(self.columns, rows), *[offered] * self.reads_open, self._of_texts[rows]
        return np.concatenate(parts, axis=1)

    def ages(self, history: History) -> Indexes:
        """How many rows each one's window holds, itself included."""
        is_first = np.ones(len(self), bool)
        is_first[1:] = (np.diff(self.log.runs) != 0) | history.is_gap(np.diff(self.log.times))
        places = np.arange(len(self))
        return np.minimum(places + 1 - np.maximum.accumulate(places * is_first), history.rows)

    def _add(self, key: str, column: Column) -> None:
        if scale := [at for own, at in self.reader.own_scales[0].items() if own == key]:
            if len(column) == len(self):
                self._columns[scale[0]] = column.numbers
            else:
                self._column(scale[0])[column.rows] = column.numbers
            return
        listed, _, place = key.rpartition(".")
        path = (
            (listed, int(place))
            if column.is_listed and key not in self.schema.situation
            else (key,)
        )
        by_value = defaultdict(list)
        for row, value in zip(column.rows.tolist(), column.values, strict=True):
            by_value[value].append(row)
        for value, rows in by_value.items():
            items = self.reader.items_of(Fact(path, value))
            for at, number in entries(items, self.reader):
                self._column(at)[rows] = number
            for form in (form for form, _ in items if form.is_free_text):
                self.wordings[form.texts[0]].append(np.array(rows))

    def _column(self, place: int) -> Numbers:
        if place not in self._columns:
            self._columns[place] = np.full(
                len(self), ABSENT if place < self.reader.scale_count else 0.0
            )
        return self._columns[place]

    def _encode(self, words: Words) -> None:
        """Trees cannot use 384 numbers, so they get the axes on which texts and labels differ."""
        texts = tqdm(self.wordings, "encoding", unit="text", disable=None, leave=False)
        self.directions = np.array([words.read(text).direction for text in texts])
        rows = [np.unique(np.concatenate(each)) for each in self.wordings.values()]
        centred = self.directions - self.directions.mean(axis=0)
        shares = [
            np.bincount(self.labels[own] + 1, minlength=self.label_count + 1)[1:] / len(own)
            for own in rows
        ]
        of_labels = centred.T @ np.array(shares)
        if self.label_count > _LABEL_AXES:
            of_labels = np.linalg.svd(of_labels, full_matrices=False)[0][:, :_LABEL_AXES]
        widest_first = np.linalg.eigh(centred.T @ centred)[1][:, ::-1]
        of_topics = widest_first[:, : min(_TOPIC_AXES, len(rows) - 1)]
        self.projection = np.concatenate([of_topics, of_labels], axis=1, dtype=np.float64)
        self._of_texts = np.zeros((len(self), self.projection.shape[1]))
        for own, projected in zip(rows, self.directions @ self.projection, strict=True):
            self._of_texts[own] += projected
