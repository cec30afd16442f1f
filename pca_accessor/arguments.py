"""Checks of single arguments, with errors that say what is allowed."""

import numpy as np

_INTEGERS = (int, np.integer)
_NUMBERS = (*_INTEGERS, float, np.floating)


def is_number(value: object) -> bool:
    """Tell whether `value` is a real number and not a boolean."""
    return isinstance(value, _NUMBERS) and not isinstance(value, bool)


def is_count(value: object, least: int = 1) -> bool:
    """Tell whether `value` is a whole number of at least `least`."""
    return isinstance(value, _INTEGERS) and is_number(value) and int(value) >= least


def check_count(name: str, value: object, least: int, most: int | None = None) -> None:
    """Raise unless `value` is a whole number in the range."""
    if not is_count(value, least) or (most is not None and is_count(value, most + 1)):
        allowed = f"{least} or more" if most is None else f"from {least} to {most}"
        raise ValueError(f"{name}={value!r} must be a whole number, {allowed}.")


def check_fraction(name: str, value: float) -> None:
    """Raise unless `value` is strictly between 0 and 1."""
    if not is_number(value) or not 0 < value < 1:
        raise ValueError(f"{name}={value!r} must be between 0 and 1.")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise unless `value` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name}={value!r} must be one of {listed}.")
