"""Time this library against its peers, and print a Markdown table."""

import argparse
import os
import sys
from functools import partial
from importlib.util import find_spec

# These pin OpenBLAS to an old processor, and would slow every contestant.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)


def compare(workloads, only):
    from tests.benchmarks.timing import (
        best_times,
        milliseconds,
        print_head,
        print_row,
        working_memory,
    )

    print_head(
        "Workload",
        "Peer",
        "Peer, ms",
        "Ours, ms",
        "Ratio",
        "Required",
        "Goal",
        "Memory, MB",
        "Input, MB",
    )
    missed = 0
    for each in workloads:
        if only and not any(part in each.name for part in only):
            continue
        if each.peer_name == "dask-ml" and not find_spec("dask_ml"):
            continue
        data = each.make()
        calls = [partial(call, data) for call in (each.ours, *each.peers)]
        ours, *peers = best_times(calls)
        theirs, memory = min(peers), working_memory(calls[0])
        size = data.nbytes if hasattr(data, "dims") else data.memory_usage().sum()
        short = theirs / ours < (each.required or 0)
        missed += short
        print_row(
            each.name,
            each.peer_name,
            milliseconds(theirs),
            milliseconds(ours),
            f"{theirs / ours:.1f}" + " (missed)" * short,
            each.required or "",
            each.goal or "",
            f"{memory / 1e6:,.0f}",
            f"{size / 1e6:,.0f}",
        )
    return missed


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument(
        "suite", nargs="?", default="peers", choices=["peers", "survey", "members", "store"]
    )
    parser.add_argument("--only", nargs="*", help="run the workloads whose names hold one of these")
    arguments = parser.parse_args()
    if arguments.suite == "members":
        from tests.benchmarks import members

        return members.main(arguments.only)
    if arguments.suite == "store":
        from tests.benchmarks import store

        return store.main()
    from tests.benchmarks.survey import SURVEY
    from tests.benchmarks.workloads import WORKLOADS

    return compare(WORKLOADS if arguments.suite == "peers" else SURVEY, arguments.only)


if __name__ == "__main__":
    sys.exit(main())
