"""What all results share: component names, display, saving and export."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pca_accessor.arguments import is_count
from pca_accessor.arrays import Array, MaybeLazy, any_along
from pca_accessor.errors import NotFittedSoError
from pca_accessor.io.archive import write_archive
from pca_accessor.io.display import Report
from pca_accessor.io.excel import write_workbook
from pca_accessor.io.files import FilePath
from pca_accessor.io.schema import state_of
from pca_accessor.labels.layout import ROWS, VARIABLES, Axis, Labelled, Layout
from pca_accessor.labels.matching import listing, locate_label
from pca_accessor.labels.pandas.frame import FrameLayout
from pca_accessor.matrix.memory import require_memory
from pca_accessor.model import Model
from pca_accessor.options import Options
from pca_accessor.results.properties import Helpful, Input, Of, Reasons, column

type Components = Hashable | Sequence[Hashable] | None


@lru_cache(maxsize=64)
def component_names(prefix: str, count: int, first: int = 1) -> pd.Index:
    """Return the default labels of components."""
    return pd.Index([f"{prefix}{first + i}" for i in range(count)], name="component")


@dataclass(frozen=True, eq=False, repr=False)
class Result[Data: Input](Of[Data], Helpful, ABC):
    """A fitted model with labels. It never changes."""

    _layout: Layout
    _names: pd.Index

    #: What a saved file calls this kind of result.
    _kind: ClassVar[str]
    #: The members that `to_excel` writes, besides the summary.
    _exported: ClassVar[tuple[str, ...]]
    _scores_name: ClassVar[str] = "scores"
    #: The groups of members in which a mistaken name may be.
    _namespaces: ClassVar[Mapping[str, type]] = frozendict()

    @property
    @abstractmethod
    def _model(self) -> Model:
        """The model, or the batch of models."""

    @property
    @abstractmethod
    def _scores(self) -> MaybeLazy:
        """The scores, as an array."""

    @abstractmethod
    def _flipped(self, signs: Array) -> Self:
        """Return a result with these signs, and with scores of its own."""

    @abstractmethod
    def _report(self) -> Report:
        """Describe the result, without touching the data."""

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """Return the variance that each component explains."""

    @property
    def _options(self) -> Options:
        options: Options = getattr(self, "_fit").options  # noqa: B009
        return options

    @property
    def n_components(self) -> int:
        """The number of components that were kept."""
        return len(self._names)

    def covariance(self) -> Any:
        """Return the denoised covariance matrix, in the data's units.

        It is that of the kept components, plus each variable's remaining variance on the
        diagonal. Groups and windows have one each.

        Examples
        --------
        >>> notes = datasets.banknotes()
        >>> notes.pca.fit(2).covariance().loc["diagonal", ["length", "diagonal"]].round(2).tolist()
        [0.07, 1.33]
        """
        if not self._options.center:
            raise ValueError("An uncentred fit has no covariances. Fit without center=False.")
        axes, model = self._members
        p = model.mean.shape[-1]
        size = f"{model.mean.size // p:,} x {p:,} x {p:,} values"
        require_memory(2 * model.mean.size * p, f"Covariances of {size}", "Use the loadings.")
        return self._by_pairs(model.covariance, axes, "covariance")

    @property
    def _members(self) -> tuple[list[Axis], Model]:
        """The axis along which there are several models, if any, and the model for each."""
        return [], self._model

    def _by_pairs(self, values: Array, axes: list[Axis], name: str) -> Labelled:
        """Label variables-by-variables values, after any other `axes`."""
        variables = self._layout.variable_index
        if not isinstance(self._layout, FrameLayout):
            labels = self._layout.variable_labels(np.arange(len(variables)))
            variables = pd.Index(labels, name="variable")
        return self._layout.label(values, [*axes, variables, variables], name)

    @property
    def excluded(self) -> Reasons:
        """The reason for each column or data variable that took no part."""
        p = self._model.mean.shape[-1]
        empty = ~any_along(~np.isnan(self._model.mean).reshape(-1, p), 0)
        idle = ~self._model.ever_active
        layout = self._layout.as_given
        # With lags, a variable is left out only if all of them are.
        idle, empty = (mask.reshape(-1, self._layout.lags).all(axis=1) for mask in (idle, empty))
        reasons = dict.fromkeys(layout.whole_variables(idle), "constant")
        reasons |= dict.fromkeys(layout.whole_variables(empty), "no values")
        reasons |= layout.left_out
        index = pd.Index(list(reasons), dtype=object, tupleize_cols=False)
        return pd.Series(list(reasons.values()), index, dtype=object, name="reason")

    @column
    def inliers(self) -> Any:
        """After ``robust=True``, which rows were fitted. The others are still scored."""
        fit: Any = getattr(self, "_fit")  # noqa: B009
        if not fit.options.robust:
            raise NotFittedSoError("Only a fit with robust=True has inliers. Or see outliers().")
        inside = fit.weights > 0
        if fit.options.scatter.complete_rows:
            inside = inside & ~np.isnan(self._scores[:, 0])
        return self._layout.label(inside, [ROWS], "inliers")

    def rename(self, names: Iterable[Hashable] | Mapping[Any, Hashable]) -> Self:
        """Return the result with other names for its components.

        Parameters
        ----------
        names : list or dict
            A name for every component, or the new names by old name.

        Examples
        --------
        >>> result = datasets.penguins().pca.fit(2, standardize=True)
        >>> list(result.rename({"PC1": "size"}).scores)
        ['size', 'PC2']
        """
        new: list[Hashable] = [names] if isinstance(names, str) else list(names)
        if isinstance(names, Mapping):
            new = list(self._names)
            for old, name in names.items():
                new[self._position(old)] = name
        if len(new) != len(self._names) or len(set(new)) != len(new):
            raise ValueError(f"Give {len(self._names)} different names, not {listing(new)}.")
        index = pd.Index(new, name="component", tupleize_cols=False)
        return replace(self._flipped(np.ones(self._model.values.shape)), _names=index)

    def orient(self, variables: Mapping[Any, Any]) -> Self:
        """Return the result with components flipped so that some variables load positively.

        Each group or window is flipped on its own, and stays as it is where the
        variable sits out.

        Parameters
        ----------
        variables : dict
            A variable for each component to orient. On a grid, give a dict of
            coordinates, or ``(data variable, dict)``.

        Examples
        --------
        >>> result = datasets.banknotes().pca.fit(2).orient({"PC1": "diagonal"})
        >>> float(result.loadings.loc["diagonal", "PC1"].round(3))
        0.579
        """
        if not isinstance(variables, Mapping):
            raise TypeError("Give a variable for each component, as in orient({'PC1': 'a'}).")
        signs = np.ones(self._model.values.shape)
        for name, label in variables.items():
            j = self._position(name)
            loadings = self._directions[..., self._layout.locate(label), j]
            if not (np.abs(loadings) > 1e-12 * np.nanmax(np.abs(self._directions[..., j]))).any():
                raise ValueError(f"{label!r} has no loading on {name}. Choose another variable.")
            signs[..., j] = np.where(loadings < 0, -1.0, 1.0)
        return self._flipped(signs)

    def save(self, path: FilePath) -> None:
        """Write the model, the scores and their labels, but not the data, to one file.

        Parameters
        ----------
        path : str or path
            Replaced only once the new file is complete. `pca_accessor.load` reads it.

        Examples
        --------
        >>> datasets.banknotes().pca.fit(2).save("notes.pca")
        >>> pca_accessor.load("notes.pca").scores.shape
        (200, 2)
        """
        with suppress(ValueError):  # The data may be gone.
            self._measure_for_saving()
        parts = {name.removeprefix("_"): part for name, part in self.__getstate__().items()}
        write_archive(path, self._kind, state_of(self._kind, **parts))

    def to_excel(self, path: FilePath) -> None:
        """Write a workbook with one sheet for each table.

        Parameters
        ----------
        path : str or path
            The .xlsx file. Labels are written as text, never as formulas.

        Examples
        --------
        >>> datasets.banknotes().pca.fit(2).to_excel("notes.xlsx")
        """
        write_workbook(path, self._flat._tables())

    def _measure_for_saving(self) -> None:
        """Learn from the rows what the result must know once they are gone."""

    def _validated(self) -> Self:
        """Return the result, or raise if its arrays and labels do not fit together."""
        shapes = self._scores.shape[1], self._model.count, self._model.vectors.shape[-1]
        if set(shapes) != {len(self._names)}:
            raise ValueError("The numbers of components differ.")
        _ = self._report(), self._kept_scores
        return self

    def _tables(self) -> dict[str, pd.DataFrame]:
        # The fit of a matrix lacks some of them.
        tables = {
            name: pd.DataFrame(getattr(self, name))
            for name in self._exported
            if hasattr(self, name)
        }
        return {"summary": self.summary(), **tables, "excluded": self.excluded.to_frame()}

    @property
    def _flat(self) -> Self:
        """The same result with pandas labels, whatever the input was."""
        layout = self._layout
        left_out = dict(self.excluded.items())
        flat = FrameLayout(layout.row_index, layout.variable_index, left_out)
        return replace(self, _layout=flat)

    @property
    def _directions(self) -> Array:
        """The loadings whose signs `orient` looks at."""
        return self._model.vectors

    def _by_variable(self, values: Array, name: str, units: bool = False) -> Labelled:
        """Label variables-by-components values, with NaN for the variables that sit out."""
        shown = np.where(self._model.ever_active[:, None], values, np.nan)
        return self._layout.label(shown, [VARIABLES, self._names], name, units)

    def _position(self, name: Hashable) -> int:
        return locate_label(self._names, name, "components")

    def _positions(self, components: Components) -> list[int]:
        """Find components by name, or by their number from 1."""
        several = isinstance(components, list | tuple | range | pd.Index)
        wanted: Any = components if several else [components]
        numbers = range(1, len(self._names) + 1)
        return [
            int(each) - 1
            if is_count(each) and each in numbers and each not in self._names
            else self._position(each)
            for each in wanted
        ]

    def _only(self, components: Components) -> MaybeLazy:
        """Return the scores with those of all other components set to zero."""
        if components is None:
            return self._scores
        return self._scores * np.isin(np.arange(len(self._names)), self._positions(components))

    def _scores_to_hand_out(self) -> Labelled:
        """Return scores that the user may edit. Large ones are copied only if they are."""
        self._options.require_rows(self._scores_name)
        scores = self._scores
        if not scores.shape[0] and self._model.n_obs.any():
            raise NotFittedSoError("A transformer's result keeps no scores. Use transform(data).")
        if isinstance(scores, np.ndarray) and scores.size > 2**14:
            return self._layout.hand_out(self._kept_scores)
        return self._layout.label(scores.copy(), [ROWS, self._names], self._scores_name)

    @cached_property
    def _kept_scores(self) -> Labelled:
        return self._layout.label(self._scores, [ROWS, self._names], self._scores_name)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()

    def __copy__(self) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
