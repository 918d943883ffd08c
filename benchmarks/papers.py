"""Run the sweeps behind the papers' claims, the most important first, and collect their results.

    python benchmarks/papers.py FOLDER [--only NAME ...] [--tables-only | --dry-run]

FOLDER holds tut2016, keywords and esc50. Each core trains one point at a time; several do so on a
local Dask cluster. The same command resumes, and trains nothing that is in the --record. A claim's
table and plot are OUT/NAME.md and OUT/NAME.png.
"""

import argparse
import logging
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import tinyasc

# The report has no augmentation either, and without it few epochs suffice.
PLAIN = dict.fromkeys(("mixup", "microphone_share", "band_mask", "band_shift", "gain_db"), 0)
SCENES = {"data": "tut2016", "epochs": 8, "batch_size": 16, "learning_rate": 0.01} | PLAIN
WORDS = {"data": "keywords", "epochs": 24, "sample_rate": 16000}
SOUNDS = {"data": "esc50", "sample_rate": 16000}
FEWER = ["none", "spectral:0.5", "spectral:0.25"]
KINDS = ("spectral", "avg", "uniform", "max", "avgmax")
HALVES, QUARTERS = ([f"{kind}:{k}" for kind in KINDS] for k in (0.5, 0.25))
NARROW = {"filters": 8, "simpf": ["none", "spectral:0.5", "avg:0.25"]}
# The sweeps of one data set share a folder, and so the runs that they have in common.
CLAIMS = {
    "fewer-frames-scenes": ("simpf-claims", SCENES | {"simpf": FEWER}),
    "quarters-scenes": ("simpf-claims", SCENES | {"simpf": QUARTERS}),
    "mixer-scenes": ("report-claims", SCENES | {"filters": 48}),
    "halves-scenes": ("simpf-claims", SCENES | {"simpf": HALVES}),
    "widths-scenes": ("report-claims", SCENES | {"model": "convsep"}),
    "equal-cycles": ("equal-cycles", WORDS),
    "default-pooling": ("default-pooling", WORDS),
    "simpf-words": ("simpf-claims", WORDS),
    "simpf-sounds": ("simpf-claims", SOUNDS),
    "simpf-whole-clips": ("simpf-table1", SOUNDS | NARROW),
}


def one_worker_a_core(count):
    """A Dask cluster on this machine's loopback address, with one thread a worker."""
    from distributed import LocalCluster

    return LocalCluster(n_workers=count, threads_per_worker=1, dashboard_address="127.0.0.1:0")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CLAIMS, default=list(CLAIMS))
    parser.add_argument("--out", type=Path, default=Path("runs/papers"))
    parser.add_argument("--record", default=Path(__file__).with_suffix(".json.xz"))
    parser.add_argument("--workers", type=int, default=os.process_cpu_count())
    parser.add_argument("--tables-only", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    options = parser.parse_args()
    logging.getLogger("tinyasc").addHandler(logging.StreamHandler())
    logging.getLogger("tinyasc").setLevel(logging.INFO)
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1")
    modes = {name: getattr(options, name) for name in ("tables_only", "dry_run", "record")}
    failed = 0
    with ExitStack() as stack:
        if options.workers > 1 and not (options.tables_only or options.dry_run):
            cluster = stack.enter_context(one_worker_a_core(options.workers))
            modes["scheduler"] = cluster.scheduler_address
        for name in options.only:
            file, chosen = CLAIMS[name]
            places = {"data": options.folder / chosen["data"], "out": options.out / chosen["data"]}
            result = tinyasc.sweep(file, **chosen | places | modes)
            for key in ("markdown", "plot"):
                if path := result.get(key):
                    shutil.copy(path, options.out / (name + Path(path).suffix))
            done = sum(row["runs"] for row in result["rows"])
            print(f"{name}: {done} of {len(result['points'])} runs", flush=True)
            failed += result["failed"]
    raise SystemExit(f"{failed} failed; the same command tries them again" if failed else 0)


if __name__ == "__main__":
    main()
