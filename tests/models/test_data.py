import gzip
import json

import pytest

from edge_decide import DataError, Decision
from edge_decide_models.data import read_rows
from edge_decide_models.evaluation import Confusion, report
from edge_decide_models.validation import fit_temperature, split
from support import write_lines

ROWS = [{"situation": f"event {n}", "label": ["oil_low", "belt"][n % 2]} for n in range(6)]
CLEAN = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def contents(path, question=None):
    return [(row.situation, row.menu, row.label) for row in read_rows(path, question)]


SAVED = {
    "windows.jsonl": b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
    "gaps.jsonl": b"\n" + CLEAN.replace(b"\n", b"\n \n").rstrip(),
    "case.jsonl": CLEAN.replace(b'"belt"', b'" Belt "', 1),
    "packed.jsonl.GZ": gzip.compress(CLEAN),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert contents(tmp_path / name) == contents(write_lines(tmp_path / "clean", ROWS))


BAD = {
    "cut.jsonl": (CLEAN + b'\n{"situation', "line 8"),
    "table.csv": (b"situation,label\na,b\n", "line 1: expected one JSON object"),
    "unlabelled.jsonl": (b'{"situation": "a", "lable": "b"}', "line 1: a row must be"),
    "blank.jsonl": (b'{"situation": "a", "label": " "}', "line 1: the label is blank"),
    "nan.jsonl": (b'{"situation": "a", "label": NaN}', "line 1: the label must be a string"),
    "wide.jsonl": (CLEAN.decode().encode("utf-16"), "UTF-8"),
    "empty.jsonl": (b"\n", "has no rows"),
    "cut.gz": (gzip.compress(CLEAN)[:-12], "cannot read"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_place(tmp_path, name):
    content, words = BAD[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=words):
        contents(tmp_path / name)


def test_options_come_from_the_row_then_the_question_file_then_the_labels(tmp_path):
    own = {"situation": "a", "label": True, "question": {"type": "yesno", "instructions": "Hot?"}}
    data = write_lines(tmp_path / "rows", [own, *ROWS])
    first, second, *_ = read_rows(data, None)
    assert (first.menu.type, first.label) == ("yesno", "yes")
    assert [(o.id, o.text) for o in second.menu.options] == [
        ("belt", "belt"),
        ("oil_low", "oil low"),
    ]
    question = write_lines(tmp_path / "question", [{"options": ["oil_low", "belts"]}])
    with pytest.raises(DataError, match="line 3: the label 'belt' is not an option; did you mean"):
        read_rows(data, question)


def test_the_split_keeps_repeats_together_and_every_label_in_the_fit(tmp_path):
    many = [{"situation": f"event {n % 50}", "label": str(n % 5)} for n in range(150)]
    rare = [{"situation": f"rare {n}", "label": f"rare {n}"} for n in range(30)]
    rows = read_rows(write_lines(tmp_path / "rows", many + rare), None)
    fitting, held = split(rows, seed=1)
    assert (len(fitting), len(held)) == (150, 30)
    assert not {row.situation for row in fitting} & {row.situation for row in held}
    assert len({row.label for row in fitting}) == 35
    assert held == split(rows, seed=1)[1] != split(rows, seed=2)[1]


def test_the_split_validates_a_rare_type_of_question_and_a_log_of_repeats(tmp_path):
    yesno = {"type": "yesno", "instructions": "Hot?"}
    mixed = [{"situation": f"a {n}", "label": "ab"[n % 2]} for n in range(400)]
    mixed += [{"situation": f"b {n}", "label": n % 2 == 0, "question": yesno} for n in range(12)]
    rows = read_rows(write_lines(tmp_path / "mixed", mixed), None)
    assert all(sum(r.menu.type == "yesno" for r in split(rows, seed)[1]) == 3 for seed in range(20))
    repeats = [{"situation": f"alarm {n % 9}", "label": n % 3} for n in range(900)]
    assert len(split(read_rows(write_lines(tmp_path / "log", repeats), None), 0)[1]) == 100


def test_the_temperature_makes_confidence_match_accuracy(tmp_path):
    labelled = [{"situation": "s", "label": "ab"[n % 4 == 0]} for n in range(400)]
    rows = read_rows(write_lines(tmp_path / "rows", labelled), None)
    assert fit_temperature(rows, [[5.493, 0]] * 400) == pytest.approx(5, rel=0.03)  # 5 ln 3
    assert fit_temperature(rows[1:4], [[5.493, 0]] * 3) > 3  # three right answers prove little


def test_the_report_by_hand():
    def decision(best, probability):
        reason = None if probability >= 0.9 else "low_confidence"
        return Decision(None, None if reason else best, best, {best: probability}, reason, "m")

    decisions = [
        decision(*pair) for pair in [("a", 1), ("a", 1), ("a", 0.5), ("b", 0.7), ("a", 0.5)]
    ]
    result = report(["a", "b", "a", "b", None], decisions)
    assert (result.accuracy, result.coverage, result.accuracy_when_answering) == (0.75, 0.5, 0.5)
    assert result.calibration_error == pytest.approx((1 + 0.5 + 0.3) / 4)
    assert result.confusions == [Confusion("b", "a", 1)]
    assert (result.null_rows, result.null_rows_abstained) == (1, 1.0)
