"""The trip that data makes: read, prepare, estimate the scatter, solve, label."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pca_accessor import checks
from pca_accessor.arrays import Array
from pca_accessor.errors import GroupError
from pca_accessor.labels import inputs
from pca_accessor.labels.layout import Table
from pca_accessor.labels.matching import listing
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
    weights: Any
    variable_weights: Any
    dim: Any

    def table(self, data: Any) -> PCAResult[Any]:
        """Fit one table. Groups and windows make the same trip, with a batch of models."""
        # Read: a matrix that views the user's arrays, and a layout that holds their labels.
        table = inputs.read_table(data, self.weights, self.dim)
        options = self._options_for(table)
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
        table, groups = inputs.read_groups(grouped, self.weights, self.dim)
        options = self._options_for(table, groups.codes)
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
        if self.options.robust:
            raise ValueError(
                "robust=True would judge each row by later ones, so windows cannot take it. "
                "Clip wild values first, or fit each period with groupby or resample."
            )
        given = inputs.read_windows(window, self.weights, self.dim)
        options = self._options_for(given.table, given.panel_codes)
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
            factors = assumed and evidence.factors(assumed.serial)
            said = evidence.said(assumed, factors[0] if factors else 0.0)
            return assuming(hierarchy_table(matrices, full, factors), said)

    def _options_for(self, table: Table, codes: Array | None = None) -> Options:
        """Check what was read, and match the options to it. `codes` are the rows' groups."""
        checks.check_table(table, codes)
        return labelled_options(self.options, table.layout, self.variable_weights)

    @contextmanager
    def _comparing(self, grouped: Any) -> Iterator[tuple[Table, inputs.Groups, Options]]:
        """Read groups that are to be compared, and put their labels into errors."""
        table, groups = inputs.read_groups(grouped, self.weights, self.dim)
        groups = groups.observed()
        if len(groups.labels) < 2:
            found = f"only one, {listing(groups.labels)}" if len(groups.labels) else "none"
            raise ValueError(
                f"Common components need at least two groups, and there is {found}. For a "
                "single group, use .pca.fit()."
            )
        options = self._options_for(table, groups.codes)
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
