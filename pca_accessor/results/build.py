"""Taking a labelled input through a fit to its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pca_accessor.blocks.errors import GroupError
from pca_accessor.fitting import common
from pca_accessor.fitting.batch import Batch
from pca_accessor.fitting.groups import fit_groups
from pca_accessor.fitting.options import Options
from pca_accessor.fitting.projection import holding
from pca_accessor.fitting.rolling import RollingFit
from pca_accessor.fitting.table import TableFit
from pca_accessor.labels import inputs
from pca_accessor.labels.layout import Layout, Table
from pca_accessor.labels.matching import listing
from pca_accessor.labels.weights import variable_weights
from pca_accessor.results import checks
from pca_accessor.results.base import component_names
from pca_accessor.results.common import CommonPCAResult
from pca_accessor.results.grouped import GroupedPCAResult
from pca_accessor.results.hierarchy import hierarchy_table
from pca_accessor.results.pca import PCAResult
from pca_accessor.results.rolling import RollingPCAResult


@dataclass
class Request:
    """The options of a call, some of which still have to be matched to labels."""

    options: Options
    weights: Any
    variable_weights: Any
    dim: Any

    def table(self, data: Any) -> PCAResult[Any]:
        """Fit one table."""
        table = inputs.read_table(data, self.weights, self.dim)
        options = self._options_for(table.layout)
        checks.check_table(table)
        with table.computing(busy=options.missing != "listwise") as matrix:
            fit = TableFit.of(matrix, options)
            if (settled := checks.without_rounding(table, options, fit.model)) is not matrix:
                fit = TableFit.of(settled, options)
        assert fit.spectra.moments is not None
        moments = fit.spectra.moments
        if options.missing == "listwise":
            checks.warn_of_lost_rows(table.layout, moments.n_obs, moments.n_rows, moments.gaps)
        checks.warn_of_negative(fit.model, options)
        return PCAResult(table.layout, component_names("PC", fit.model.count), fit)

    def groups(self, grouped: Any) -> GroupedPCAResult[Any]:
        """Fit each group."""
        table, groups = inputs.read_groups(grouped, self.weights, self.dim)
        options = self._options_for(table.layout)
        checks.check_table(table, groups.codes)
        with table.computing(busy=True):
            matrix = checks.without_rounding(table, options)
            batch = fit_groups(matrix, groups.codes, len(groups.labels), options)
            scores = batch.scores(matrix, groups.codes)
            source = holding(matrix, batch.models)
        checks.warn_of_groups(table, groups, batch.models, options)
        names = component_names("PC", batch.models.count)
        return GroupedPCAResult(
            table.layout, names, groups, options, scores, batch, source, matrix.weights
        )

    def common(self, grouped: Any, stepwise: bool, n_common: int | None) -> CommonPCAResult[Any]:
        """Fit components that the groups share."""
        with self._comparing(grouped) as (table, groups, options):
            count = len(groups.labels)
            fit = common.fit_common(table.matrix, groups.codes, count, options, stepwise, n_common)
            scores = Batch.of(fit.models).scores(table.matrix, groups.codes)
        checks.warn_of_groups(table, groups, fit.models, options)
        names = component_names("CPC", fit.models.count)
        return CommonPCAResult(table.layout, names, groups, options, scores, fit)

    def hierarchy(self, grouped: Any) -> pd.DataFrame:
        """Compare the models of Flury's hierarchy."""
        with self._comparing(grouped) as (table, groups, options):
            count = len(groups.labels)
            return hierarchy_table(
                common.group_covariances(table.matrix, groups.codes, count, options)
            )

    def windows(self, window: Any, lag: int) -> RollingPCAResult[Any]:
        """Fit each window."""
        given = inputs.read_windows(window, self.weights, self.dim)
        layout = whole = given.table.layout
        options = self._options_for(layout)
        checks.check_table(given.table, given.panel_codes)
        with given.table.computing(busy=True):
            matrix = checks.without_rounding(given.table, options)
            fit = RollingFit.of(matrix, given.windows, options, given.step, lag)
        checks.warn_of_negative(fit.batch.models, options)
        if given.step > 1:
            layout = whole.take_rows(np.arange(0, matrix.shape[0], given.step))
        names = component_names("PC", fit.batch.models.count)
        return RollingPCAResult(layout, names, fit, whole, given.panel)

    def _options_for(self, layout: Layout) -> Options:
        if self.variable_weights is None:
            return self.options
        weights, balance = variable_weights(layout, self.variable_weights)
        return replace(self.options, variable_weights=weights, balance=balance)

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
        checks.check_table(table, groups.codes)
        options = self._options_for(table.layout)
        try:
            with table.computing(busy=True):
                yield Table(table.layout, checks.without_rounding(table, options)), groups, options
        except GroupError as error:
            named = f"the group {listing(groups.labels[error.groups])}"
            raise ValueError(str(error).replace("{groups}", named)) from None
