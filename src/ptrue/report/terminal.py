"""A summary as a table for the terminal."""

from rich import box
from rich.table import Table

from ptrue.report.summary import Summary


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
