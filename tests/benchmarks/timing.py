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
    times = []
    while len(times) < (3 if sum(times) < 3 else 1) or sum(times) < budget:
        times.append(elapsed(call))
    return min(times)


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
