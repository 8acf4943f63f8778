"""From labelled rows to a bundle: split, encode, fit, calibrate, write."""

import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

import numpy as np
import safetensors.numpy
from msgspec import structs
from tqdm import tqdm

from edge_decide import loading, spans, stock
from edge_decide.bundle import Bundle
from edge_decide.calibration import Calibration, bad_readings, is_table
from edge_decide.encoder import DEFAULT_BACKEND
from edge_decide.errors import DataError, RequestError, quoted
from edge_decide.heads import cross
from edge_decide.menu import Menu
from edge_decide.model import Model
from edge_decide.onnx_session import Floats
from edge_decide.request import QuestionType
from edge_decide.spans import Wording
from edge_decide_models import cross_fitting, validation
from edge_decide_models.cross_fitting import NO, Example
from edge_decide_models.data import Row, blaming
from edge_decide_models.evaluation import Report, evaluate


def train(rows: Sequence[Row], folder: Path, seed: int, epochs: int | None) -> Report:
    """Write a bundle with a `cross` head. Returns its report on the validation rows."""
    if all(len(row.menu.answers) == 1 for row in rows):
        raise DataError("bad_data", "there is only one option. Add rows with other labels")
    fitting, held = validation.split(rows, seed)
    encoding = loading.start(stock.default_bundle(DEFAULT_BACKEND))
    examples, option_rows = _encode([*fitting, *held], encoding)
    epochs = epochs or cross_fitting.default_epochs(len(fitting))
    weights = cross_fitting.fit(examples[: len(fitting)], option_rows, seed, epochs)
    made = {
        "by": f"edge-decide {metadata.version('edge-decide')}",
        "seed": seed,
        "epochs": epochs,
        "fitting_rows": len(fitting),
        "validation_rows": len(held),
    }
    with tempfile.TemporaryDirectory() as scratch:
        head_file = Path(scratch, "head.safetensors")
        safetensors.numpy.save_file(weights, head_file, metadata={"base_model": stock.BASE})
        bare = stock.cross_bundle(head_file, DEFAULT_BACKEND)
        calibration = Calibration(
            _temperatures(loading.start(bare), held),
            knows_readings=any(is_table(row.situation) for row in fitting),
        )
        manifest = structs.replace(
            bare.manifest, calibration=calibration, question=_shared_menu(rows), made=made
        )
        loading.export(Bundle.of(manifest, bare.paths), folder)
    return evaluate(loading.load_model(folder), held)


def _encode(rows: Sequence[Row], model: Model) -> tuple[list[Example], Floats]:
    """The frozen encoder's rows, through the very code that will make them on the device."""
    most = model.manifest.limits
    numbers: dict[Wording, int] = {}
    option_rows: list[Floats] = []

    def number(wording: Wording, what: str) -> int:
        if wording not in numbers:
            [tokens] = spans.option_spans(wording, what, model.tokenizer, most)
            numbers[wording] = len(option_rows)
            option_rows.append(model.encoder.encode(tokens, cross.OPTION_TOKEN_TYPE)[0].copy())
        return numbers[wording]

    examples = []
    previous, offered = None, np.zeros(0, np.int64)
    for row in tqdm(rows, desc="encoding", unit="row", mininterval=1):
        with blaming(row.place):
            _refuse_bad_readings(row)
            if row.menu is not previous:
                found = [number(w, f"option {i}") for i, w in enumerate(cross.wordings(row.menu))]
                previous = row.menu
                offered = np.array([*found, NO] if row.menu.type == "yesno" else found)
            windows = spans.situation_windows(row.situation.text, model.tokenizer, most)
        right = None if row.label is None else int(offered[row.menu.answers.index(row.label)])
        situation = np.concatenate([*spans.window_rows(windows, model.encoder)])
        examples.append(Example(situation, offered, right))
    return examples, np.array(option_rows)


def _refuse_bad_readings(row: Row) -> None:
    if names := bad_readings(row.situation, row.menu):
        raise RequestError(
            "bad_data",
            f"the reading {quoted(names[0])} is null, NaN or infinite, so a model would abstain. "
            "Remove the reading or the row",
        )


def _temperatures(model: Model, held: Sequence[Row]) -> dict[QuestionType, float]:
    """A type of question with no validation rows gets none, and the model abstains on it."""
    temperatures: dict[QuestionType, float] = {}
    for types in validation.KINDS.values():
        if rows := [row for row in held if row.menu.type in types]:
            logits = [model.logits(model.encode(model.tokenize(row.request))) for row in rows]
            temperatures |= dict.fromkeys(types, validation.fit_temperature(rows, logits))
    return temperatures


def _shared_menu(rows: Sequence[Row]) -> Menu | None:
    menu = rows[0].menu
    return menu if all(row.menu is menu or row.menu == menu for row in rows) else None
