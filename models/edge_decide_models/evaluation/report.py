"""A report in words."""

from edge_decide.errors import printable
from edge_decide_models.evaluation.metrics import Report


def in_words(report: Report) -> str:
    lines = [f"model {report.model}, {report.rows} rows"]
    of_alarms = {"false alarms": report.false_alarms, "faults found": report.faults_found}
    lines += [_line(name, percent(share)) for name, share in of_alarms.items() if share is not None]
    if report.accuracy_interval and len(lines) == 1:
        low, high = report.accuracy_interval
        lines += [
            _line("accuracy", percent(report.accuracy))
            + f"  (95% interval {low:.1%} to {high:.1%})",
            _line("always the commonest label", percent(report.commonest_label_accuracy)),
            _line("answered", percent(report.coverage)),
            _line("accuracy when answering", percent(report.accuracy_when_answering)),
            _line("calibration error", f"{report.calibration_error:.3f}"),
        ]
    if report.first_stage:
        lines.append(_line("settled with no encoder", percent(report.first_stage)))
    lines += [_line(f"abstained, {why}", str(rows)) for why, rows in report.abstentions.items()]
    if report.null_rows:
        name = f"abstained on {report.null_rows} null rows"
        lines.append(_line(name, percent(report.null_rows_abstained)))
    if report.repeated.rows:
        lines.append(
            f"{'situations':<14}{'rows':>8}{'accuracy':>10}{'answered':>10}{'right then':>12}"
        )
        for name, part in (("new", report.new), ("repeated", report.repeated)):
            shares = (part.accuracy, part.coverage, part.accuracy_when_answering)
            cells = "{:>10}{:>10}{:>12}".format(*map(percent, shares))
            lines.append(f"  {name:<12}{part.rows:>8}{cells}")
    if report.confusions:
        lines.append("worst confusions (rows, label -> best)")
    lines += [f"{c.rows:6}  {printable(c.label)} -> {printable(c.best)}" for c in report.confusions]
    return "\n".join([*lines, *(f"warning: {warning}" for warning in report.warnings)])


def _line(name: str, value: str) -> str:
    return f"  {name:<30}{value:>7}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
