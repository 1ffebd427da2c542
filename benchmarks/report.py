"""The time and memory that `ptrue report` takes on a large file, page included.

Run as `python -m benchmarks.report`. It needs no model and no data: the rows are generated, with
the columns that `ptrue score` writes, and every confidence is different.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FORMATS = ("csv", "jsonl", "json", "parquet")


def write(path: Path, rows: int) -> None:
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    confidence = 1 / (1 + np.exp(-rng.normal(0, 2, rows)))
    frame = pl.DataFrame({"confidence": confidence, "correct": rng.random(rows) < confidence})
    frame = frame.with_row_index("id").with_columns(
        question=pl.format("When will order {} arrive, and can I still change the address?", "id"),
        answer=pl.format('Order {} is marked "sent", so it is due by Friday. ' * 3, *["id"] * 3),
        topic=pl.format("topic {}", pl.col("id") % 20),
        decision=pl.when(pl.col("confidence") > 0.8)
        .then(pl.lit("accept"))
        .otherwise(pl.lit("abstain")),
        certified=True,
        reason=pl.lit(None, pl.String),
    )
    getattr(frame, f"write_{'ndjson' if path.suffix == '.jsonl' else path.suffix[1:]}")(path)


def measure(path: Path, rows: int) -> str:
    page = path.with_suffix(".html")
    command = [sys.executable, "-m", "ptrue", "report", path, "-o", page, "--by", "topic", "--json"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        figures = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    assert figures["n"] == rows
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"| {path.suffix[1:]} | {path.stat().st_size / 1e6:,.0f} MB "
        f"| {time.perf_counter() - start:.1f} s | {usage.ru_utime + usage.ru_stime:.1f} s "
        f"| {peak / 1e9:.2f} GB | {page.stat().st_size / 1e3:,.0f} kB |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    print("| Format | File | Elapsed | CPU | Peak memory | Page |\n|---|---|---|---|---|---|")
    for suffix in options.formats:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"results.{suffix}")
            # In another process, as a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write, path, options.rows).result()
            print(measure(path, options.rows), flush=True)


if __name__ == "__main__":
    main()
