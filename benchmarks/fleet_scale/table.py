"""Prints each figure beside its target."""

import os
import sys
import time


class Table:
    def __init__(self) -> None:
        self.missed = 0

    def row(self, name: str, database: str, figures: str, target: str, met: bool) -> None:
        self.missed += not met
        outcome = "met" if met else "MISSED"
        print(f"| {name} | {database} | {figures} | {target} | {outcome} |", flush=True)

    def ratio(
        self,
        name: str,
        database: str,
        ours: float,
        theirs: float,
        unit: str,
        most: float,
        peer: str = "Prometheus",
    ) -> None:
        figures = f"{ours:.4g} {unit}, {peer} {theirs:.4g} {unit}: {ours / theirs:.3f} x"
        self.row(name, database, figures, f"at most {most} x", ours / theirs <= most)


def say(words: str) -> None:
    print(f"{time.strftime('%T')} load {os.getloadavg()[0]:.1f}: {words}", file=sys.stderr, flush=True)
