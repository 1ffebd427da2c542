"""A trained head's report, and P(IK) along a question, for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from ptrue.cli.output import printable
from ptrue.runs.progress import plain_console

_METRICS = {"accuracy": "Right", "auroc": "AUROC", "brier": "Brier", "ece": "ECE"}
_DOUBT, _KNOWLEDGE = (253, 174, 97), (116, 173, 209)  # Orange to blue suits colour-blind readers.


def print_head_report(report: Mapping[str, Any]) -> None:
    console = plain_console()
    lines = [
        f"{report['signal']} ({report['mode']}) for {report['model']}, trained on "
        f"{report['training_questions']:,} questions."
    ]
    if report["missing"]:
        lines.append(
            f"{report['missing']:,} of {report['answers']:,} answers have no grade and are left "
            f"out. Most often, {report['missing_reason']}."
        )
    lines.append(f"On {report['test_questions']:,} held-out questions, with 95% intervals:")
    console.print(printable("\n".join(lines)), soft_wrap=True)
    table = Table("Against", "Questions", *_METRICS.values(), box=None, pad_edge=False)
    for source, figures in {"": report, **report["sources"]}.items():
        views = {"greedy": figures, "samples": figures["samples"], "majority": figures["majority"]}
        for name, view in views.items():
            if view:
                label = printable(f"{source} {name}".strip())
                table.add_row(label, f"{view['n']:,}", *(_cell(view, key) for key in _METRICS))
    console.print(table)


def print_observer_report(report: Mapping[str, Any]) -> None:
    console, names = plain_console(), ("auroc", "brier", "ece")
    lines = [
        f"Trained on {report['answers']:,} answers, of which {report['unsupported']:,} are "
        f"unsupported and {report['with_spans']:,} have marked spans.",
        *(f"{count:,} were left out because {why}." for why, count in report["left_out"].items()),
        "Each answer was scored by a head that never saw its sources. With 95% intervals:",
    ]
    console.print(printable("\n".join(lines)), soft_wrap=True)
    table = Table("Head", *map(_METRICS.__getitem__, names), box=None, pad_edge=False)
    for name in filter(report.get, ("before", "after")):
        table.add_row(f"{name} training", *(_cell(report[name], key) for key in names))
    console.print(table)
    if report["before"] and report["before"]["brier"] < report["after"]["brier"]:
        console.print("Training did not help. Keep the earlier head, or label more answers.")


def print_tokens(trace: Sequence[tuple[str, float]]) -> None:
    """Each token on a colour, over its value, in lines that fit the terminal."""
    console = plain_console()
    console.print("\nP(IK) in percent, if the question ended at each word:", style="dim")
    lines = [(Text(), Text())]
    for token, p_ik in trace:
        word, value = Text(printable(token.strip())), f"{100 * p_ik:.0f}"
        width = max(word.cell_len, len(value)) + 2
        word.align("center", width)
        if lines[-1][0] and lines[-1][0].cell_len + width > console.width:
            lines.append((Text(), Text()))
        mixed = (round(a + (b - a) * p_ik) for a, b in zip(_DOUBT, _KNOWLEDGE, strict=True))
        lines[-1][0].append(word.plain, f"black on rgb({','.join(map(str, mixed))})")
        lines[-1][1].append(value.center(width))
    for words, values in lines:
        console.print(words, values, sep="\n", soft_wrap=True)


def _cell(view: Mapping[str, Any], key: str) -> str:
    if view[key] is None:
        return "undefined"
    low, high = view["intervals"][key]
    return f"{view[key]:.3f}\n{low:.3f}-{high:.3f}"
