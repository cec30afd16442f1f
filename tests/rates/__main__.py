"""Print the table of error rates, in percent. A star marks one that is out of its bounds."""

import argparse

from tests.rates import KINDS, RATES

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--draws", type=int, default=1000)
parser.add_argument("--only", default="", help="measure the rates whose names hold this text")
arguments = parser.parse_args()

print("| |", " | ".join(KINDS), "|\n|---|" + "--:|" * len(KINDS))
for rate in RATES:
    if arguments.only in rate.name:
        cells = dict.fromkeys(KINDS, "")
        for kind, (low, high) in rate.bounds.items():
            found = rate.measure(kind, arguments.draws)
            cells[kind] = f"{found:.1f}" + "*" * (not low <= found <= high)
        print("|", rate.name, "|", " | ".join(cells.values()), "|", flush=True)
