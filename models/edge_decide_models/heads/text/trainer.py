"""Trains the `text` head: each distinct text is encoded once, and fitted many times."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edge_decide.errors import DataError
from edge_decide.heads.base import Tensors
from edge_decide.heads.default.cosine import CosineHead
from edge_decide.heads.regression import phrase_buckets
from edge_decide.heads.text.head import LANDMARKS
from edge_decide.heads.words.stage import PREFIX, tokens_in
from edge_decide.vectors import direction
from edge_decide_models.data.records import blaming
from edge_decide_models.data.rows import Row
from edge_decide_models.heads.base import Fit, Trainer, TrainingSet, count_offers
from edge_decide_models.heads.text import fit
from edge_decide_models.heads.text.fit import Text
from edge_decide_models.heads.text.word_table import fit_table
from edge_decide_models.parallel import on_every_core

_MOST_LEARNED = 1024
_QUICK_LANDMARKS = 640


class TextTrainer(Trainer):
    even_odds = 0.5
    knows_new_options = True
    has_two_stages = True

    def __init__(self, data: TrainingSet) -> None:
        super().__init__(data)
        self._columns = {learned_id: at for at, learned_id in enumerate(data.learned)}
        self._texts: dict[str, Text] = {}
        places = {
            f.text: row.place for row, f in zip(data.rows[::-1], data.features[::-1], strict=True)
        }

        def encode(text: str) -> None:
            with blaming(places[text]):
                self._encode(text)

        done = on_every_core(encode, dict.fromkeys(features.text for features in data.features))
        list(tqdm(done, "encoding", len(places), unit="text", disable=None, leave=False))
        # An option's own words are rows too, which counts when it has few others.
        self._own_words: dict[int, list[str]] = {}
        for row in {id(row.menu): row for row in data.rows if row.menu.options}.values():
            wordings = CosineHead().wordings(row.menu)
            for learned_id, wording in zip(row.menu.learned_ids, wordings, strict=True):
                if learned_id in self._columns:
                    with blaming(row.place):
                        data.text.option_spans(wording, f"the option {learned_id!r}")
                        texts = [self._encode(text) for (text,) in wording]
                    self._own_words[self._columns[learned_id]] = texts

    def _encode(self, text: str) -> str:
        if text not in self._texts:
            windows = self._data.text.situation_windows(text)
            towards = direction(self._data.text.rows(windows))
            self._texts[text] = Text(towards, phrase_buckets(windows), tokens_in(windows))
        return text

    def fit(self, rows: Sequence[int], scratch: Path) -> Fit:
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(self._first_stage, rows, _QUICK_LANDMARKS)
            weights = self._regression(rows, self._texts, LANDMARKS)
        directions = np.array([self._texts[text].direction for text in self._met(rows)])
        return Fit(weights | first.result(), directions)

    def _met(self, rows: Sequence[int]) -> list[str]:
        return list(dict.fromkeys(self._data.features[index].text for index in rows))

    def _first_stage(self, rows: Sequence[int], landmarks: int) -> Tensors:
        data, tokenizer = self._data, self._data.text.tokenizer
        own = (text for texts in self._own_words.values() for text in texts)
        met = {text: self._texts[text] for text in (*self._met(rows), *own)}
        table = fit_table([*met.values()], data.word_vectors, tokenizer.size, data.seed)
        guessed = {
            text: replace(each, direction=table.direction(each.tokens, each.buckets))
            for text, each in met.items()
        }
        is_met = np.zeros(tokenizer.size, bool)
        is_met[np.concatenate([each.tokens for each in met.values()])] = True
        is_met[tokenizer.unknown] = False
        weights = self._regression(rows, guessed, landmarks) | {"is_met": is_met}
        weights |= {f"table.{name}": each for name, each in vars(table).items()}
        return {PREFIX + name: each for name, each in weights.items()}

    def _regression(self, rows: Sequence[int], read: Mapping[str, Text], landmarks: int) -> Tensors:
        choices: defaultdict[str, Counter[int | None]] = defaultdict(Counter)
        questions: defaultdict[int, defaultdict[str, list[float]]]
        questions = defaultdict(lambda: defaultdict(list))
        own_directions = np.zeros(
            (len(self._columns), len(next(iter(read.values())).direction)), np.float32
        )
        for column, texts in self._own_words.items():
            own_directions[column] = direction([np.array([read[t].direction for t in texts])])
            for text in texts:
                choices[text][column] += 1
        for index in rows:
            row, text = self._data.rows[index], self._data.features[index].text
            if row.menu.type != "yesno":
                choices[text][self._columns.get(row.label or "")] += 1
            elif (asked := self._columns.get(row.menu.learned_ids[0])) is not None:
                questions[asked][text].append({"yes": 1, "no": -1, None: 0}[row.label])
        tasks = [
            fit.RidgeTask(
                [read[text] for text in votes],
                [column],
                np.array([[np.mean(each)] for each in votes.values()], np.float32),
            )
            for column, votes in questions.items()
        ]
        if columns := sorted(self._own_words):
            targets = np.zeros((len(choices), len(self._columns)), np.float32)
            for shares, counts in zip(targets, choices.values(), strict=True):
                for chosen in counts.keys() - {None}:
                    shares[chosen] = counts[chosen] / counts.total()
            encoded = [read[text] for text in choices]
            tasks.append(fit.RidgeTask(encoded, columns, targets[:, columns]))
        return fit.fit(tasks, own_directions, landmarks, self._data.seed)

    @classmethod
    def learned_ids(cls, rows: Sequence[Row]) -> tuple[str, ...]:
        offers, texts = count_offers(rows), defaultdict(set)
        for option in (option for menu in {row.menu for row in rows} for option in menu.options):
            texts[option.id].add(option.text)
        # An id such as "A", which is another option in every row, has nothing to learn.
        fickle = {each for each in texts if len(texts[each]) > max(offers[each] / 10, 3)}
        never_right = texts.keys() - {row.label for row in rows}
        learned = {each for each in offers if offers[each] > 1} - fickle - never_right
        if not 0 < len(learned) <= _MOST_LEARNED:
            raise DataError(
                "bad_data",
                f"a text head learns 1 to {_MOST_LEARNED} options or questions that recur, and "
                f"these rows have {len(learned)}. Check --label, or use --head facts or cross",
            )
        return tuple(sorted(learned))
