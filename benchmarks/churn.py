"""Plays random churn over a SIMULATED fleet: python -m benchmarks.churn [--seeds N] [--first-seed N]

See tests/app/judging/churn.py. Exits with 1 if a planted fault does not alert exactly once, something healthy
alerts, or an incident resolves while its fault lasts.
"""

import argparse
import logging
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.app.judging.churn import play


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    seeds, total, failed = range(options.first_seed, options.first_seed + options.seeds), Counter(), 0
    with ProcessPoolExecutor(options.processes) as pool:
        for seed, (faults, counts) in zip(seeds, pool.map(play, seeds), strict=True):
            total, failed = total + counts, failed + bool(faults)
            for fault in faults:
                print(f"seed {seed}: {fault}", flush=True)
    print(f"{len(seeds) - failed} of {len(seeds)} seeds passed.", dict(sorted(total.items())))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
