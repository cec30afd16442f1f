"""A workbook with a sheet for each table, in which labels are never formulas."""

import math
from collections.abc import Mapping
from datetime import datetime
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from pca_accessor.report.files import FilePath, replacing

_MOST_ROWS, _MOST_COLUMNS = 1_048_575, 16_000


def write_workbook(path: FilePath, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write each table with its labels in the first row and columns."""
    try:
        from xlsxwriter import Workbook
    except ImportError:
        raise ImportError(
            "to_excel needs XlsxWriter. Install it with 'pip install xlsxwriter', or "
            "install pca_accessor with its 'excel' extra."
        ) from None
    for name, table in tables.items():
        if len(table) > _MOST_ROWS or table.shape[1] > _MOST_COLUMNS:
            raise ValueError(
                f"The table {name!r} is {len(table):,} x {table.shape[1]:,}, more than a sheet "
                "holds. Use save(), or write that table with to_csv or to_parquet."
            )
    options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with replacing(path) as file, Workbook(file, options) as book:
        bold = book.add_format({"bold": True})
        for name, table in tables.items():
            sheet, levels = book.add_worksheet(name), table.index.nlevels
            sheet.freeze_panes(1, levels)
            sheet.set_column(0, levels - 1, 22)
            sheet.set_column(levels, levels + table.shape[1], 14)
            for column, label in enumerate([*table.index.names, *table.columns]):
                _write(sheet, 0, column, label, bold)
            for row, (label, *values) in enumerate(table.itertuples(name=None), 1):
                labels = label if isinstance(table.index, pd.MultiIndex) else [label]
                for column, value in enumerate([*labels, *values]):
                    _write(sheet, row, column, value)


def _write(sheet: Any, row: int, column: int, value: Any, style: Any = None) -> None:
    """Choose the cell's type here, since XlsxWriter's own guess would run formulas."""
    if isinstance(value, float) and math.isfinite(value):
        sheet.write_number(row, column, value, style)
    elif pd.isna(value) is True:
        return
    elif isinstance(value, bool | np.bool_):
        sheet.write_boolean(row, column, bool(value), style)
    elif isinstance(value, Real) and abs(float(value)) < (
        1e15 if isinstance(value, Integral) else 1e308
    ):
        sheet.write_number(row, column, float(value), style)
    elif isinstance(value, datetime) and not value.tzinfo and value.year > 1900 and not style:
        sheet.write_datetime(row, column, value)
    elif (text := str(value)).startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own rich-text markup, and not escape it.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text, style)
