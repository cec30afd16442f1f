"""The trip that data makes: read, prepare, estimate the scatter, solve, label."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pca_accessor import checks
from pca_accessor.errors import GroupError
from pca_accessor.labels import inputs
from pca_accessor.labels.layout import Table
from pca_accessor.labels.matching import listing
from pca_accessor.labels.matrices import read_matrices
from pca_accessor.labels.times import require_even_steps
from pca_accessor.labels.weights import labelled_options
from pca_accessor.models.cpc.fit import compare_groups, fit_common
from pca_accessor.models.estimator import estimate
from pca_accessor.models.groups import GroupedFit
from pca_accessor.models.inliers import without_outliers, without_outliers_by_group
from pca_accessor.models.pca import TableFit
from pca_accessor.models.windows.fit import RollingFit
from pca_accessor.options import Options
from pca_accessor.prepare.steps import relabelled
from pca_accessor.results.base import component_names
from pca_accessor.results.cpc import CommonPCAResult
from pca_accessor.results.grouped import GroupedPCAResult
from pca_accessor.results.pca import PCAResult
from pca_accessor.results.properties import assuming
from pca_accessor.results.rolling import RollingPCAResult
from pca_accessor.stats.common_evidence import CommonEvidence
from pca_accessor.stats.hierarchy import hierarchy_table


@dataclass
class Request:
    """The options of a call, some of which still have to be matched to labels."""

    options: Options
    reading: inputs.Reading
    variable_weights: Any
    n_obs: Any

    @classmethod
    def of(
        cls,
        options: Options,
        weights: Any,
        variable_weights: Any,
        dim: Any,
        frequencies: Any,
        n_obs: Any,
        categorical: bool = False,
        moving: bool = False,
    ) -> Request:
        """Gather the arguments of a call, and refuse those that do not go together."""
        if categorical not in (True, False):
            raise TypeError(f"categorical={categorical!r} must be True or False.")
        counts, from_matrix = frequencies is not None, n_obs is not None
        checks.check_together(
            {
                "windows": moving,
                "n_obs=": from_matrix,
                "weights=": weights is not None,
                "frequencies=": counts,
                "categorical=True": categorical,
                "center=False": not options.center,
                "robust=True": options.robust,
                "embed=": options.embed > 1,
                "missing='impute'": options.fills_gaps and not moving,
            }
        )
        options = replace(
            options, frequencies=counts, standardize=options.standardize or categorical
        )
        if from_matrix:
            options = replace(options, from_matrix=True, textbook=True, missing="listwise")
        reading = inputs.Reading(frequencies if counts else weights, dim, counts, categorical)
        return cls(options, reading, variable_weights, n_obs)

    def table(self, data: Any) -> PCAResult[Any]:
        """Fit one table. Groups and windows make the same trip, with a batch of models."""
        reading = self.reading
        if self.options.from_matrix and reading.dim is None and getattr(data, "dims", None):
            reading = replace(reading, dim=next(iter(data.dims)))
        # Read: a matrix that views the user's arrays, and a layout that holds their labels.
        table, options = self._checked(inputs.read_table(data, reading))
        if options.embed > 1:
            require_even_steps(table.layout.times())
        # Gaps make each value cost more, so that threads repay on smaller tables.
        with table.computing(busy=not options.drops_rows):
            matrix = table.matrix.compact()
            if options.robust:
                matrix = without_outliers(matrix, options)
            # Prepare the rows, estimate their scatter and solve; then score them.
            steps, solved = estimate(matrix, options)
            fit = TableFit.of(matrix, options, steps, solved)
        # Label: the result puts the layout's labels on each array that is asked for.
        layout = relabelled(steps, table.layout)
        checks.warn_of_table(layout, solved, options)
        return PCAResult(layout, component_names("PC", fit.model.count), fit)

    def groups(self, grouped: Any) -> GroupedPCAResult[Any]:
        """Fit each group."""
        table, groups = inputs.read_groups(grouped, self.reading)
        table, options = self._checked(table, groups)
        given, table = table.matrix, inputs.embedded(table, groups.codes, options.embed)
        with table.computing(busy=True) as matrix:
            if options.robust:
                matrix = without_outliers_by_group(
                    matrix, groups.codes, len(groups.labels), options, False
                )
                given = given.with_weights(matrix.weights)
            fit = GroupedFit.of(matrix, groups.codes, len(groups.labels), options, given)
        checks.warn_of_groups(table, groups, fit.batch.models, options)
        names = component_names("PC", fit.batch.models.count)
        return GroupedPCAResult(table.layout, names, fit, groups)

    def windows(self, window: Any, lag: int) -> RollingPCAResult[Any]:
        """Fit each window."""
        given = inputs.read_windows(window, self.reading)
        checks.check_table(given.table, given.panel_codes)
        options = labelled_options(self.options, given.table.layout, self.variable_weights)
        table = inputs.embedded(given.table, given.panel_codes, options.embed)
        layout = whole = table.layout
        with table.computing(busy=True) as matrix:
            fit = RollingFit.of(matrix, given.windows, replace(options, embed=1), given.step, lag)
        checks.warn_of_negative(fit.batch.models, options)
        if given.step > 1:
            layout = whole.take_rows(np.arange(0, matrix.shape[0], given.step))
        names = component_names("PC", fit.batch.models.count)
        return RollingPCAResult(layout, names, fit, whole, given.panel)

    def common(self, grouped: Any, stepwise: bool, n_common: int | None) -> CommonPCAResult[Any]:
        """Fit components that the groups share."""
        with self._comparing(grouped) as (table, groups, options):
            count = len(groups.labels)
            fit = fit_common(table.matrix, groups.codes, count, options, stepwise, n_common)
        checks.warn_of_groups(table, groups, fit.batch.models, options)
        names = component_names("CPC", fit.batch.models.count)
        return CommonPCAResult(table.layout, names, fit, groups)

    def hierarchy(self, grouped: Any, method: str, serial: bool | None) -> pd.DataFrame:
        """Compare the models of Flury's hierarchy."""
        with self._comparing(grouped) as (table, groups, options):
            matrix, count = table.matrix, len(groups.labels)
            matrices, full, fit = compare_groups(matrix, groups.codes, count, options)
            evidence = CommonEvidence({}, table.layout.time_steps, matrix.shape, fit, groups.codes)
            assumed = evidence.assumed(method, serial)
            factors = evidence.factors(assumed.serial) if assumed else None
            said = evidence.said(assumed, factors[0] if factors else 0.0)
            return assuming(hierarchy_table(matrices, full, factors), said)

    def _checked(self, table: Table, groups: inputs.Groups | None = None) -> tuple[Table, Options]:
        """Check what was read, and match the options to it."""
        options = self.options
        if options.from_matrix:
            table, unit = read_matrices(table, groups, self.n_obs, options.ddof)
            options = replace(options, standardize=options.standardize or unit)
        else:
            checks.check_table(table, groups.codes if groups else None)
        return table, labelled_options(options, table.layout, self.variable_weights)

    @contextmanager
    def _comparing(self, grouped: Any) -> Iterator[tuple[Table, inputs.Groups, Options]]:
        """Read groups that are to be compared, and put their labels into errors."""
        table, groups = inputs.read_groups(grouped, self.reading)
        groups = groups.observed()
        if len(groups.labels) < 2:
            found = f"only one, {listing(groups.labels)}" if len(groups.labels) else "none"
            raise ValueError(
                f"Common components need at least two groups, and there is {found}. For a "
                "single group, use .pca.fit()."
            )
        table, options = self._checked(table, groups)
        try:
            with table.computing(busy=True) as matrix:
                if options.robust:
                    count = len(groups.labels)
                    matrix = without_outliers_by_group(matrix, groups.codes, count, options, True)
                    table = Table(table.layout, matrix)
                yield table, groups, options
        except GroupError as error:
            named = f"the group {listing(groups.labels[error.groups])}"
            raise ValueError(str(error).replace("{groups}", named)) from None
