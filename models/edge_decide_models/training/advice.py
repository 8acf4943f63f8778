"""What a user should know of a model that was just trained."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from edge_decide.abstention.thresholds import NEVER, Calibration
from edge_decide.errors import counted, quoted
from edge_decide_models.data import splits
from edge_decide_models.data.log import Log
from edge_decide_models.data.survey import Survey
from edge_decide_models.evaluation.metrics import Report
from edge_decide_models.training.calibration import HeldOutRow

_ENOUGH_ROWS = 10


def warnings(
    survey: Survey,
    trials: Sequence[HeldOutRow],
    report: Report,
    calibration: Calibration,
    reads_grey: bool,
) -> Iterator[str]:
    if len(survey.columns) > 1:
        yield from _ever_new_facts(trials)
    if len(np.unique(survey.log.runs)) > 1 and splits.is_staged(survey.log):
        yield (
            "each label has only one run, so these figures cannot show how it does on another. "
            "Record each label twice or more, and --ignore what only tells the days apart"
        )
    if not reads_grey:
        yield "colour decides, so it abstains on a picture in grey"
    yield from (*survey.warnings, *_rare_labels(survey.log))
    target = f"right {calibration.target_precision:.1%} of the time"
    if calibration.min_confidence == NEVER:
        yield (
            f"no threshold makes it {target}, so it abstains on every new situation. "
            "Add rows, or lower --target-precision"
        )
    elif report.new.rows and (report.new.coverage or 0) < 0.5:
        yield (
            f"to be {target}, it abstains on most new situations. "
            "Add rows for the worst confusions, or lower --target-precision"
        )


def _ever_new_facts(trials: Sequence[HeldOutRow]) -> list[str]:
    readings = (trial.evidence.features for trial in trials)
    counts = Counter(name for features in readings for name in {*features.bad, *features.strange})
    return [
        f"{quoted(name)} had a new value, or one far out of range, in {count / len(trials):.0%} of "
        "the held-out situations, and the model abstains on those. If it is a batch number or a "
        "running total, train again with --ignore"
        for name, count in counts.most_common()
        if count > len(trials) / 4
    ]


def _rare_labels(log: Log) -> list[str]:
    if len(log.menus) > len(log) / _ENOUGH_ROWS:  # its options vary, so labels are bound to be rare
        return []
    counts = Counter(log.labels.tolist())
    answers = dict.fromkeys(answer for menu in log.menus for answer in menu.answers)
    rare = sorted((each for each in answers if counts[each] < _ENOUGH_ROWS), key=counts.__getitem__)
    remedy = f"Give each {_ENOUGH_ROWS} or more"
    return [f"too few rows for {counted(len(rare), 'option')}: {quoted(rare)}. {remedy}"] * bool(
        rare
    )
