"""Measuring time and memory."""

import gc
import time
import tracemalloc


def elapsed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_time(call, budget=1.5):
    """Return the best of several runs, after a pause that lets BLAS threads go idle."""
    time.sleep(0.3)
    times = [elapsed(call)]
    while sum(times) < budget:
        times.append(elapsed(call))
    return min(times)


def best_times(calls, rounds=5):
    """Let the contestants take turns, so that a slow spell of the machine hits all alike."""
    best = [best_time(call, 0.4) for call in calls]
    for done in range(1, rounds):
        for i, call in enumerate(calls):
            if done * best[i] < 10:
                best[i] = min(best[i], best_time(call, 0.4))
    return best


def working_memory(call):
    """Return the peak of the bytes allocated beyond those that are returned."""
    gc.collect()
    tracemalloc.start()
    output = call()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del output
    return peak - kept


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_head(*titles):
    print_row(*titles)
    print_row("---", *["--:"] * (len(titles) - 1))


def milliseconds(seconds):
    return f"{1e3 * seconds:,.{2 if seconds < 0.01 else 0}f}"
