"""A report's tables, for the terminal."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.table import Table

from ptrue.guard.findings import CostPoint, SignalMetrics
from ptrue.reporting.summary import Summary


def metrics_table(summary: Summary) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(f"{summary.n:,} answers", no_wrap=True)
    table.add_column("Value", justify="right", style="bold", no_wrap=True)
    table.add_column("95% interval", justify="right", no_wrap=True)
    table.add_column("Meaning", style="dim")
    for metric, result in summary.metrics():
        if result is None:
            table.add_row(metric.label, "n/a", "", "Undefined: the confidence never varies")
        else:
            bounds = f"{result.low:.3f} to {result.high:.3f}"
            table.add_row(metric.label, f"{result.value:.3f}", bounds, metric.meaning)
    return table


def signals_table(signals: Mapping[str, SignalMetrics]) -> Table:
    table = _table("Signal", "AUROC", "Rows", "Extra tokens", "Kept")
    for name, signal in signals.items():
        auroc = "n/a" if signal.auroc is None else f"{signal.auroc:.3f}"
        cells = (auroc, f"{signal.rows:,}", f"{signal.tokens:.0f}", "yes" if signal.kept else "no")
        table.add_row(name, *cells, style=None if signal.kept else "dim")
    return table


def cost_table(curve: Sequence[CostPoint]) -> Table:
    table = _table("Paid signals on", "--budget", "AUROC", "Coverage, uncertified")
    for point in curve:
        cells = (f"{point.extra_cost:.2f}", f"{point.auroc:.3f}", f"{point.coverage:.0%}")
        table.add_row(f"{point.share:.0%} of answers", *cells)
    return table


def _table(first: str, *numbers: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in numbers:
        table.add_column(heading, justify="right")
    return table
