"""Preconditioned L-BFGS on a curved space, stopping on the gradient.

See Nocedal and Wright (2006), chapter 7. Gradients and steps have one shape, any that suits.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pca_accessor.arrays import Array

_MEMORY = 10
#: Bounds on the entries of a step, which are angles.
_LONGEST, _LOCAL = 0.5, 0.2
#: Objectives here are means of logarithms, so their rounding is absolute.
_SLACK = 1e-12


class Slope(NamedTuple):
    """An objective at a point. The curvature approximates the Hessian's diagonal."""

    value: float
    gradient: Array
    curvature: Array | float
    #: The rounding in the value and the gradient, which no step can get below.
    noise: float


class Minimum(NamedTuple):
    """Where a descent ended."""

    value: float
    point: Array
    converged: bool


def minimise(
    evaluate: Callable[[Array], Slope],
    move: Callable[[Array, Array], Array],
    point: Array,
    tolerance: float,
    max_steps: int,
) -> Minimum:
    """Descend until the gradient, in units of the curvature, is within `tolerance`."""
    here = evaluate(point)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    for _ in range(max_steps):
        if (here.gradient**2 / here.curvature).max() <= (tolerance + here.noise) ** 2:
            return Minimum(here.value, point, True)
        step = _quasi_newton_step(here, history)
        longest = np.abs(step).max()
        if longest > _LONGEST:
            # Without a history the entries are independent, and can be cut one by one.
            step = step * (_LONGEST / longest) if history else step.clip(-_LONGEST, _LONGEST)
        for _ in range(40):
            trial = move(point, step)
            there = evaluate(trial)
            if (
                there.value
                <= here.value + 1e-4 * np.vdot(step, here.gradient) + _SLACK + here.noise
            ):
                break
            step /= 3
        else:
            if not history:
                break
            history.clear()
            continue
        change = there.gradient - here.gradient
        bend = float(np.vdot(step, change))
        # The curvature along a long step does not hold where it ends.
        if bend > 0 and longest < _LOCAL:
            history.append((step, change, bend))
        else:
            history.clear()
        point, here = trial, there
    return Minimum(here.value, point, False)


def _quasi_newton_step(here: Slope, history: deque[tuple[Array, Array, float]]) -> Array:
    step = -here.gradient
    amounts = []
    for past, change, bend in reversed(history):
        amounts.append(np.vdot(past, step) / bend)
        step -= amounts[-1] * change
    step /= here.curvature
    for past, change, bend in history:
        step += (amounts.pop() - np.vdot(change, step) / bend) * past
    return step
