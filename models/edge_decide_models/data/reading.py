"""From files to one log: each row gets its menu, and its label as one of that menu's answers."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from edge_decide.errors import DataError, RequestError, counted, printable, quoted, suggestion
from edge_decide.heads.normal.head import ABNORMAL, NORMAL
from edge_decide.inputs.schema import keyed
from edge_decide.request.facts import parse_facts
from edge_decide.request.menu import Menu, complete
from edge_decide.request.request import Option, Question, parse_question, parse_situation
from edge_decide.request.spelling import label_spelling
from edge_decide_models.data.columns import column_of
from edge_decide_models.data.files.table import Table
from edge_decide_models.data.log import BLANK, Log, Rows
from edge_decide_models.data.records import (
    Note,
    Record,
    Source,
    Wanted,
    blaming,
    read_question,
    read_records,
    table_label,
)
from edge_decide_models.data.rows import Row

NORMAL_OR_NOT = Menu("choice", "", (Option(NORMAL, NORMAL), Option(ABNORMAL, ABNORMAL)))
_ALL_IS_WELL = {"", NORMAL, "ok", "good", "healthy", "none", "no", "false", "0"}


def read_log(
    sources: Sequence[Source],
    note: Note,
    trained: Menu | None = None,
    wanted: Wanted = lambda name: True,
    seen: Wanted | None = None,
    is_burst: Wanted = lambda key: False,
    keeps_blank: bool = False,
) -> Log:
    """A row's question is its own, else the file's, else the trained one, else the labels found."""
    named = [run for source in sources for run in source.each_run(note)]
    runs = list({run.path.resolve(): run for run in named}.values())
    if again := len(named) - len(runs):
        note(f"read only once: {counted(again, 'file')} named twice")
    _check_flags(runs)
    files = []
    for run in tqdm(runs, "reading", unit="file", disable=None, leave=False):
        own = note if len(runs) == 1 else partial(_about, run.path, note)
        files.append(read_records(run, wanted, seen or wanted, own))
    counts = Counter(label for file in files for label in _shared_labels(file))
    answers = _Answers(runs[0], counts, trained, note)
    logs = [
        _of_table(run, file, answers)
        if isinstance(file, Table)
        else _of_records(file, answers, is_burst)
        for run, file in zip(runs, files, strict=True)
        if (file.lines if isinstance(file, Table) else file)
    ]
    if logs:
        log = Log.joined(logs)
        if not keeps_blank:
            log.drop(np.flatnonzero(log.labels == BLANK), "a blank label", note)
        if any(run.is_table for run in runs) and not log.has_pictures:
            is_bare = np.ones(len(log), bool)
            for column in log.columns.values():
                is_bare[column.rows] = is_bare[column.failed] = False
            log.drop(np.flatnonzero(is_bare), "only a label", note)
        if (log.labels != BLANK).any():
            return log
    raise DataError("bad_data", f"{sources[0].path} has no rows with a label. Check the file")


def read_rows(
    source: Source, note: Note, trained: Menu | None = None, wanted: Wanted = lambda name: True
) -> list[Row]:
    return list(read_log([source], note, trained, wanted).rows)


def drop_refused(log: Log, refuses: Callable[[Row], object], note: Note) -> None:
    """For a journal. RECORD runs no model, so it can have taken what no model can read."""
    refused = []
    for at in np.flatnonzero(~np.isnan(log.times)).tolist():
        try:
            refuses(log.rows[at])
        except RequestError:
            refused.append(at)
    if len(refused) < len(log):  # with none left, the first one's own error says more
        why = "a request that a model would refuse, as too long or with no picture"
        log.drop(np.array(refused, np.intp), why, note)


def _about(path: Path, note: Note, remark: str) -> None:
    note(f"{printable(path.name)}: {remark}")


def _check_flags(runs: Sequence[Source]) -> None:
    first, has_journal = runs[0], any(run.is_journal for run in runs)
    if (first.label or first.link) and all(run.is_album for run in runs):
        cause = f"in {first.path}, each folder's name is a label"
        raise DataError("bad_data", f"{cause}. Leave --label and --link out")
    if first.label and all(run.is_journal for run in runs):
        raise DataError("bad_data", f"{first.path} is a journal. Leave --label out")
    if first.link and not has_journal:
        raise DataError("bad_data", f"{first.path} is no journal. Leave --link out")


def _shared_labels(file: Table | list[Record]) -> Iterable[str | None]:
    """Of the rows that bring no question of their own."""
    if isinstance(file, Table):
        return map(table_label, file.labels)
    return (record.label for record in file if record.question is None)


class _Answers:
    """Finds each row's menu and answer."""

    def __init__(
        self, source: Source, counts: Counter[str | None], trained: Menu | None, note: Note
    ) -> None:
        self._is_normal, self._unknown = not source.needs_labels, set[str]()
        self._own_menu = cache(lambda question: complete(question, trained))
        labels = Counter({label: count for label, count in counts.items() if label})
        if self._is_normal:
            self.shared = NORMAL_OR_NOT
            if labels and _ALL_IS_WELL.isdisjoint(map(label_spelling, labels)) and not trained:
                cause = f"none of the labels {quoted(list(labels))} says normal"
                advice = "Leave --label out, and --ignore that column"
                if source.is_album:
                    advice = "Name the folders of good parts themselves"
                raise DataError("bad_data", f"{cause}. {advice}")
        elif source.question:
            with blaming(source.question):
                self.shared = complete(read_question(source.question), trained)
        elif trained:
            self.shared = trained
            # A later log may hold labels that the model cannot give. It should abstain on those.
            if unknown := [label for label in labels if not trained.answers_named(label)]:
                self._unknown, rows = set(unknown), sum(map(labels.__getitem__, unknown))
                note(
                    f"counted as null, where the model should abstain: {counted(rows, 'row')} "
                    f"with a label that it was not trained on, {quoted(unknown)}"
                )
        elif counts.keys() - {""}:
            with blaming(f"the labels of {source.path}"):
                self.shared = _menu_of_labels(labels)
        else:
            self.shared = Menu("choice", "", ())

    def of(self, label: str | None, question: Question | None) -> tuple[Menu, str | None]:
        if self._is_normal:
            return self.shared, NORMAL if label_spelling(label or "") in _ALL_IS_WELL else ABNORMAL
        menu = self._own_menu(question) if question else self.shared
        if not label or (label in self._unknown and not question):
            return menu, BLANK if label == "" else None
        return menu, _answer_named(label, menu)


def _of_table(source: Source, table: Table, answers: _Answers) -> Log:
    found: dict[str, str | None] = {}
    for line, cell in zip(table.lines, table.labels, strict=True):
        if cell not in found:
            with blaming(f"{source.path}, line {line}"):
                found[cell] = answers.of(table_label(cell), None)[1]
    labels, count = np.array([found[cell] for cell in table.labels], object), len(table.lines)

    def row_at(at: int) -> Row:
        with blaming(place := f"{source.path}, line {table.lines[at]}"):
            situation = parse_situation(table.values_at(at), may_be_empty=True)
            return Row(place, situation, answers.shared, labels[at])

    with blaming(source.path):
        keys = {
            fact.name: key
            for key, _, fact in keyed(parse_facts(dict.fromkeys(table.columns), "a row"))
        }
    everyone, zeros = np.arange(count), np.zeros(count, np.intp)
    columns = {key: column_of(table.columns[name], everyone) for name, key in keys.items()}
    return Log(
        Rows(row_at, everyone),
        columns,
        labels,
        [answers.shared],
        zeros,
        zeros,
        np.full(count, np.nan),
    )


def _of_records(records: Sequence[Record], answers: _Answers, is_burst: Wanted) -> Log:
    rows = []
    for record in records:
        with blaming(record.place):
            menu, label = answers.of(record.label, record.question)
            may_be_empty = bool(record.frames) or label == BLANK
            situation = parse_situation(record.situation, may_be_empty=may_be_empty)
        seen = record.frames, record.picture_columns, record.picture_file
        rows.append(Row(record.place, situation, menu, label, *seen, record.time, record.stream))
    return Log.of(rows, is_burst)


def _menu_of_labels(labels: Counter[str]) -> Menu:
    """Each option takes its commonest spelling."""
    spellings: dict[str, str] = {}
    for label, _ in labels.most_common():
        key = label_spelling(label)
        spellings.setdefault(key, key if key.lstrip("-").isdecimal() else label.strip())
    options = [
        {"id": label, "text": label.replace("_", " ").strip() or label}
        for label in sorted(spellings.values())
    ]
    return complete(parse_question({"options": options}), None)


def _answer_named(label: str, menu: Menu) -> str:
    matches = menu.answers_named(label)
    if len(matches) != 1:
        raise RequestError(
            "bad_data",
            f"the label {quoted(label)} is not an option; {suggestion(label, menu.answers)}",
        )
    return matches[0]
