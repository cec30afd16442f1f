"""`pd.col` expressions, which stand wherever the name of a column can."""

import ast
import re
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.typing import Expression

_COLUMN = re.compile(r"""\bcol\(('(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\([^()]*\)|[-\d.]+)\)""")


def names_in(key: Any) -> list[Hashable]:
    """Return the columns that a name or an expression refers to."""
    if isinstance(key, Expression):
        return [*dict.fromkeys(map(ast.literal_eval, _COLUMN.findall(repr(key))))]
    return [key] if isinstance(key, str | int | tuple | np.generic) else []


def evaluated(expression: Expression, look_up: Callable[[Hashable], Any]) -> pd.Series[Any]:
    """Return an expression's value for each row, under a name such as ``1 / (sd ** 2)``."""
    columns = pd.DataFrame({name: look_up(name) for name in names_in(expression)})
    name = _COLUMN.sub(lambda found: str(ast.literal_eval(found[1])), repr(expression))
    return columns.set_axis(columns.columns.to_flat_index(), axis=1).assign(**{name: expression})[
        name
    ]
