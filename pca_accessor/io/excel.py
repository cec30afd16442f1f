"""A workbook with a sheet for each table, in which labels are never formulas."""

import math
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from datetime import datetime
from io import BytesIO
from numbers import Integral, Real
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
lazy import xlsxwriter

from pca_accessor.io.files import FilePath, refuse_foreign_ending, replacing

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_575, 16_000, 32_767
_OPTIONS = {
    "constant_memory": True,
    "use_zip64": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
}


def write_workbook(path: FilePath, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write each table with its labels in the first row and columns."""
    try:
        open_workbook = xlsxwriter.Workbook
    except ImportError:
        raise ImportError(
            "to_excel needs XlsxWriter. Install it with 'pip install xlsxwriter', or "
            "install pca_accessor with its 'excel' extra."
        ) from None
    refuse_foreign_ending(path, "to_excel")
    for name, table in tables.items():
        if len(table) > _MOST_ROWS or table.shape[1] > _MOST_COLUMNS:
            raise ValueError(
                f"The table {name!r} is {len(table):,} x {table.shape[1]:,}, more than a sheet "
                "holds. Use save(), or write that table with to_csv or to_parquet."
            )
    # XlsxWriter leaves its zip and its scratch files open when a write fails. So it zips into
    # memory, and scratches in a folder that goes whatever happens.
    with replacing(path) as file, TemporaryDirectory() as scratch, ExitStack() as sheets:
        book = open_workbook(zipped := _LastingBuffer(), _OPTIONS | {"tmpdir": scratch})
        bold = book.add_format({"bold": True})
        for name, table in tables.items():
            sheet = book.add_worksheet(name)
            sheets.callback(_close_scratch, sheet)
            _write_table(sheet, table, bold)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        file.write(zipped.getbuffer())


class _LastingBuffer(BytesIO):
    """A buffer that an abandoned zip can still write its end to, whenever it is collected."""

    def close(self) -> None:
        pass


def _close_scratch(sheet: Any) -> None:
    for scratch in (sheet.fh, sheet.row_data_fh):
        with suppress(OSError):
            scratch.close()


def _write_table(sheet: Any, table: pd.DataFrame, bold: Any) -> None:
    levels = table.index.nlevels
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
    elif len(text := str(value)) > _LONGEST_TEXT:
        raise ValueError(
            f"The label {text[:40]!r}... has {len(text):,} characters, and a cell holds "
            f"{_LONGEST_TEXT:,}. Shorten it, or use save()."
        )
    elif text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own rich-text markup, and not escape it.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text, style)
