#!/usr/bin/env python3
"""Simulates workers that all start at once and claim cases, with the queue's own pauses and number of cursors.

A claim is a listing (four file-system calls) and a rename. Renames in one directory take turns, the losers' too.
Prints the share of the workers' time that goes to claiming, start and end included.
"""

import argparse
import heapq
import random
from collections.abc import Iterator

from farm.store.batches import lanes_for
from farm.store.cursor import pause_after

LISTING_CALLS = 4


def simulate(workers: int, lanes: int, call: float, case_seconds: float, cases_each: int) -> float:
    now, claiming, working = 0.0, 0.0, 0.0
    positions, free_at = [0] * lanes, [0.0] * lanes
    lengths = [len(range(lane, workers * cases_each, lanes)) for lane in range(lanes)]

    def latency() -> float:
        return call * random.uniform(0.5, 1.5)

    def worker() -> Iterator[float]:
        nonlocal claiming, working
        began, losses, open_lanes = now, 0, list(range(lanes))
        while open_lanes:
            lane = random.choice(open_lanes)
            yield latency() * LISTING_CALLS / 2
            seen = positions[lane]
            yield latency() * LISTING_CALLS / 2
            if seen >= lengths[lane]:
                open_lanes.remove(lane)
                continue
            free_at[lane] = max(now, free_at[lane]) + latency()
            yield free_at[lane] - now
            if positions[lane] != seen:
                losses += 1
                yield pause_after(losses)
                continue
            positions[lane] += 1
            claiming += now - began
            working += (seconds := case_seconds * random.uniform(0.9, 1.1))
            yield seconds
            began, losses = now, 0
        claiming += now - began

    events = [(0.0, number, worker()) for number in range(workers)]
    while events:
        now, number, steps = heapq.heappop(events)
        if (pause := next(steps, None)) is not None:
            heapq.heappush(events, (now + pause, number, steps))
    return claiming / (claiming + working)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--case-seconds", type=float, nargs="+", default=[60, 10, 1])
    parser.add_argument("--cases-each", type=int, default=30)
    parser.add_argument("--one-cursor", action="store_true", help="what a single cursor would cost")
    options = parser.parse_args()
    random.seed(1)
    print("| Workers | Cursors | Case | 1 ms a call | 5 ms a call |\n|---|---|---|---|---|")
    for workers in options.workers:
        lanes = 1 if options.one_cursor else lanes_for(workers)
        for seconds in options.case_seconds:
            shares = [simulate(workers, lanes, call, seconds, options.cases_each) for call in (0.001, 0.005)]
            print(f"| {workers:,} | {lanes} | {seconds:g} s | {shares[0]:.2%} | {shares[1]:.2%} |", flush=True)


if __name__ == "__main__":
    main()
