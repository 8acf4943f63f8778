import gzip
import json

import pytest

from edge_decide import DataError
from edge_decide.request.menu import complete
from edge_decide.request.request import parse_question
from edge_decide_models.data.reading import read_rows
from edge_decide_models.data.records import Source
from support import write_lines

ROWS = [{"situation": f"event {n}", "label": ["oil_low", "belt"][n % 2]} for n in range(6)]
CLEAN = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def contents(path, notes=None, trained=None, **source):
    rows = read_rows(Source(path, **source), ([] if notes is None else notes).append, trained)
    return [(row.situation, row.menu, row.label) for row in rows]


SAVED = {
    "windows.jsonl": b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n"),
    "gaps.jsonl": b"\n" + CLEAN.replace(b"\n", b"\n \n").rstrip(),
    "case.jsonl": CLEAN.replace(b'"belt"', b'" Belt "', 1).replace(b"oil_low", b"OIL LOW", 1),
    "wide.jsonl": CLEAN.decode().encode("utf-16"),
    "packed.jsonl.GZ": gzip.compress(CLEAN),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert contents(tmp_path / name) == contents(write_lines(tmp_path / "clean", ROWS))


SHEET = "Grad C,door,Action\n20.5,offen,1\n31,zu,2\n-4,schräg,2.0\n"
SHEETS = {
    "log.csv": (SHEET.encode(), {}),
    "log.TSV.gz": (gzip.compress(SHEET.replace(",", "\t").encode("utf-8-sig")), {}),
    "log.txt": (SHEET.encode("utf-16"), {"encoding": "utf-16"}),
    "flat.jsonl": (
        b'{"Grad C": 20.5, "door": "offen", "action": 1}\n{"door": "zu", "Grad C": 31, "action": 2}'
        b'\n{"Grad C": -4, "door": "schr\\u00e4g", "action": 2.0}',
        {},
    ),
}


@pytest.mark.parametrize("name", SHEETS)
def test_a_table_gives_facts_and_its_labels_are_the_options(tmp_path, name):
    content, source = SHEETS[name]
    (tmp_path / name).write_bytes(content)
    rows = contents(tmp_path / name, label="action", **source)
    assert [(situation.text, label) for situation, _, label in rows] == [
        ("Grad C: 20.5; door: offen", "1"),
        ("Grad C: 31; door: zu", "2"),
        ("Grad C: -4; door: schräg", "2"),
    ]
    assert rows[0][1].answers == ("1", "2")


def test_a_blank_label_is_skipped_and_counted_and_only_null_means_abstain(tmp_path):
    (tmp_path / "log.csv").write_text("text,label\na,x\nb,\nc,NULL\nd, \ne,None\n")
    labels = ["x", "", None, " ", "None"]
    write_lines(tmp_path / "log", [{"situation": "s", "label": label} for label in labels])
    for name, line in (("log.csv", 3), ("log", 2)):
        notes = []
        assert [label for *_, label in contents(tmp_path / name, notes)] == ["x", None, "None"]
        assert notes == [
            f"skipped 2 rows with a blank label (first: {tmp_path / name}, line {line})"
        ]


BAD = {
    "cut.jsonl": (b'{"situation\n' + CLEAN, "line 1"),
    "unlabelled.jsonl": (b'{"situation": "a", "lable": "b"}', "line 1: a row must be"),
    "blank.jsonl": (b'{"situation": "a", "label": " "}', "has no rows with a label"),
    "nan.jsonl": (b'{"situation": "a", "label": NaN}', "line 1: the label must be a string"),
    "empty.jsonl": (b"\n", "has no rows"),
    "cut.gz": (gzip.compress(CLEAN)[:-12], "cannot read"),
    "cut.csv.gz": (gzip.compress(SHEET.encode())[:-12], "cannot read"),
    "unnamed.csv": (SHEET.encode(), "no column 'label'.*'Action'"),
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
    (_, first, label), (_, second, _), *_ = contents(data)
    assert (first.type, label) == ("yesno", "yes")
    assert [(o.id, o.text) for o in second.options] == [("belt", "belt"), ("oil_low", "oil low")]
    question = write_lines(tmp_path / "question", [{"options": ["oil_low", "belts"]}])
    with pytest.raises(DataError, match="line 3: the label 'belt' is not an option; did you mean"):
        contents(data, question=question)


def test_a_label_that_the_model_cannot_give_is_a_row_to_abstain_on(tmp_path):
    trained, notes = complete(parse_question({"options": ["oil_low", "belt"]}), None), []
    data = write_lines(tmp_path / "rows", [*ROWS, *ROWS, {"situation": "s", "label": "fire"}])
    assert contents(data, notes, trained)[-1][2] is None
    assert "1 row with a label that it was not trained on, ['fire']" in notes[0]
    write_lines(data, [{"situation": "s", "label": "fire"}] * 3)  # a run of nothing else
    assert [label for *_, label in contents(data, notes, trained)] == [None] * 3
