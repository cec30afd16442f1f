"""What is wrong with the data: errors before a fit, and warnings after it."""

import numpy as np
import xarray as xr

from pca_accessor.arrays import Array
from pca_accessor.errors import warn
from pca_accessor.labels import inputs, mistakes
from pca_accessor.labels.layout import Layout, Table
from pca_accessor.labels.xarray.grid import GridLayout, read_grid
from pca_accessor.matrix.blocks import InMemory
from pca_accessor.model import Fit, Model
from pca_accessor.options import Options
from pca_accessor.prepare.screening import gappiest
from pca_accessor.scatter.passes import sum_rows
from pca_accessor.scatter.sums import DiagonalSums

_NO_ROWS = "A matrix has no rows. Fit the data that it came from."
#: Why some options cannot go together, and the way out.
_CONFLICTS = {
    ("missing='impute'", "embed="): (
        "Each lag of a gap would be filled differently. Fill the gaps first, as with "
        "interpolate(), or pass missing='pairwise'."
    ),
    ("robust=True", "windows"): (
        "Each row would be judged by later ones. Clip wild values first, or fit each period with "
        "groupby or resample."
    ),
    (
        "categorical=True",
        "windows",
    ): "Levels come and go. Fit each period with groupby or resample.",
    ("categorical=True", "embed="): "Lag the columns yourself, with shift().",
    ("categorical=True", "center=False"): "The levels' indicators are centred by definition.",
    ("frequencies=", "weights="): "Expand the rows with df.loc[df.index.repeat(counts)].",
    ("frequencies=", "windows"): "Counted rows have no order. Pass the counts as weights=.",
    ("frequencies=", "embed="): "Counted rows have no order. Pass the counts as weights=.",
    **{
        ("n_obs=", other): _NO_ROWS
        for other in (
            "windows",
            "weights=",
            "frequencies=",
            "categorical=True",
            "center=False",
            "robust=True",
            "embed=",
            "missing='impute'",
        )
    },
}


def check_together(given: dict[str, bool]) -> None:
    """Raise if two of the options that were `given` cannot go together."""
    for (first, second), why in _CONFLICTS.items():
        if given[first] and given[second]:
            raise ValueError(f"{first} and {second} cannot go together. {why}")


def check_table(table: Table, codes: Array | None = None) -> None:
    """Refuse, or warn of, what people leave in tables by mistake. `codes` are the rows' groups."""
    layout, matrix = table.layout, table.matrix
    if isinstance(matrix, InMemory):
        mistakes.refuse_matrix(layout, matrix)
        mistakes.refuse_totals(layout, matrix)
    if isinstance(layout, GridLayout):
        if layout.features:
            return
        if not isinstance(matrix, InMemory) and (head := _first_rows(layout)):
            layout, matrix = head.layout, head.matrix
            codes = None if codes is None else codes[: matrix.shape[0]]
    if isinstance(matrix, InMemory):
        mistakes.warn_of_identifiers(layout.variable_index, matrix, codes)


def warn_of_table(layout: Layout, fit: Fit, options: Options) -> None:
    """Warn of rows that gaps have cost, and of a negative eigenvalue."""
    if options.drops_rows:
        warn_of_lost_rows(layout, fit.moments.n_obs, fit.moments.n_rows, fit.moments.gaps)
    warn_of_negative(fit.model, options)


def _first_rows(layout: GridLayout) -> Table | None:
    """Compute the start of those lazy series whose names or types could be an identifier's."""
    if layout.is_array or layout.context is None or len(layout.samples) > 1:
        return None
    variables = layout.context.variables
    names = [
        f.name for f in layout.fields if mistakes.may_identify(f.name, variables[f.name].dtype)
    ]
    if not names:
        return None
    head = xr.Dataset({name: variables[name][:1000] for name in names})
    return read_grid(head.compute(), list(layout.samples))


def warn_of_lost_rows(layout: Layout, n_obs: Array, n_rows: Array, gaps: Array) -> None:
    """Warn if gaps have cost half the rows, or a few cells of a field a tenth of its steps."""
    lost = n_rows - n_obs
    if 10 * lost < n_rows:
        return
    counts = gaps[gaps < n_rows]
    # Steps that are blank everywhere are no cell's fault, and no mask brings them back.
    blank = counts.min(initial=int(lost))
    cells = np.count_nonzero(counts > blank)
    is_field = isinstance(layout, GridLayout) and (
        len(layout.features) > 1 or (layout.features and len(counts) >= 30)
    )
    lead = f"{lost:,.0f} of {n_rows:,.0f} rows have gaps and were left out."
    if (
        isinstance(layout, GridLayout)
        and is_field
        and 10 * (lost - blank) >= n_rows
        and 2 * cells <= len(counts)
    ):
        dims = next(iter(layout.samples)) if len(layout.samples) == 1 else list(layout.samples)
        kept = (
            f"data.count({dims!r}) == data.count({dims!r}).max()"
            if blank
            else f"data.notnull().all({dims!r})"
        )
        warn(
            f"{lead} The gaps are in {cells:,} of {len(counts):,} cells. Mask those with "
            f"data.where({kept}), or pass missing='impute'."
        )
    elif 2 * n_obs < n_rows:
        warn(
            f"{lead} The most gaps are in {layout.name_variables(gappiest(gaps, n_rows))}. Drop "
            "those, or pass missing='pairwise' or missing='impute'."
        )


def warn_of_groups(table: Table, groups: inputs.Groups, models: Model, options: Options) -> None:
    """Give the warnings of a single table for all groups together."""
    warn_of_negative(models, options)
    grouped, share = groups.codes >= 0, 0.9 if isinstance(table.layout, GridLayout) else 0.5
    if options.drops_rows and models.n_obs.sum() <= share * np.count_nonzero(grouped):
        matrix = table.matrix.take_rows(np.flatnonzero(grouped))
        sums = sum_rows(matrix, DiagonalSums)
        warn_of_lost_rows(table.layout, models.n_obs.sum(), sums.n_rows, sums.gaps)


def warn_of_negative(model: Model, options: Options) -> None:
    """Warn of a negative eigenvalue."""
    if options.from_matrix and (model.values < 0).any():
        warn(
            f"The matrix has a negative eigenvalue, {np.nanmin(model.values):.3g}, as rounding or "
            "pairwise gaps can cause. That component's loadings are set to zero. Keep fewer."
        )
    elif not options.scatter.complete_rows and (model.values < 0).any():
        warn(
            f"A pairwise matrix has a negative eigenvalue, {np.nanmin(model.values):.3g}, because "
            "its entries come from different rows. That component's loadings and scores are set "
            "to zero. Keep fewer components, or pass missing='impute'."
        )
