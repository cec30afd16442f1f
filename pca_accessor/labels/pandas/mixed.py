"""The layout of a DataFrame whose categorical columns take part, with a variable for each level."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from pca_accessor.arrays import Array, MaybeLazy, runs
from pca_accessor.labels import mistakes
from pca_accessor.labels.categories import (
    codes_among,
    identifies_rows,
    indicators,
    levels_of,
    likeliest,
    refuse_lookalikes,
)
from pca_accessor.labels.layout import Labelled, Table
from pca_accessor.labels.matching import find_labels, positions_of, require_labels
from pca_accessor.labels.pandas.frame import (
    FrameLayout,
    no_variables,
    panels_of,
    read_matching,
    require_frame,
    require_unique,
)
from pca_accessor.matrix.blocks import Computed, InMemory, Panel
from pca_accessor.matrix.threads import for_each, worth_threads


@dataclass
class MixedLayout(FrameLayout):
    """`columns` are (variable, level), where a number's level is ""."""

    #: The input's columns that take part.
    sources: pd.Index = field(default_factory=lambda: pd.Index([]))

    @classmethod
    def of(cls, plain: FrameLayout, levels: dict[Hashable, pd.Index]) -> Self:
        """Give each categorical column of a layout a variable for each of its `levels`."""
        own = [levels[name].tolist() if name in levels else [""] for name in plain.columns]
        numbers = np.repeat(np.arange(len(own)), [*map(len, own)])
        codes, distinct = pd.factorize(pd.Index([x for each in own for x in each], dtype=object))
        names: Any = [plain.columns.to_flat_index(), distinct]
        places: Any = [numbers, codes]
        columns = pd.MultiIndex(names, places, names=["variable", "level"])
        return cls(**vars(replace(plain, columns=columns, levels=levels)), sources=plain.columns)

    @property
    def source_numbers(self) -> Array:
        """The place in `sources` of each variable."""
        assert isinstance(self.columns, pd.MultiIndex)
        return np.asarray(self.columns.codes[0], dtype=np.intp)

    @property
    def by_source(self) -> FrameLayout:
        """The layout with one variable for each column of the input."""
        return FrameLayout(self.index, self.sources, self.left_out, self.context, self.attrs)

    def category_numbers(self) -> Array:
        """Return each variable's place in `sources`, or -1 for a number."""
        numbers = self.source_numbers
        return np.where(self.sources.isin(list(self.levels))[numbers], numbers, -1)

    def whole_variables(self, mask: Array) -> list[Hashable]:
        """Return the columns whose variables are all masked."""
        return list(self.sources[np.bincount(self.source_numbers, ~mask) == 0])

    def label_data(self, values: MaybeLazy, differences: bool = False) -> Labelled:
        """Return the input's columns, with the likeliest levels. Residuals stay by level."""
        if differences:
            return super().label_data(values, differences)
        columns = [
            likeliest(values[:, span], self.levels[name])
            if name in self.levels
            else values[:, span.start]
            for name, span in self._spans()
        ]
        frame = pd.DataFrame(dict(enumerate(columns)), self.index.view()).set_axis(
            self.sources, axis=1
        )
        frame.attrs = dict(self.attrs)
        return frame

    def match(self, new: Any, needed: Array) -> Table:
        """Read the same columns, with no level that the fit has not seen."""
        new, panels = require_frame(new), list[Panel]()
        wanted = np.bincount(self.source_numbers, needed) > 0
        require_labels(self.sources[wanted], new.columns, "The new data")
        places = find_labels(self.sources, new.columns, "The new data")
        for at, (name, _) in enumerate(self._spans()):
            if name not in self.levels:
                own = self.sources[at : at + 1]
                panels += read_matching(new, own, wanted[at : at + 1], "The new data").panels
                continue
            codes = np.full(len(new), -1)
            if places[at] >= 0:
                codes = codes_among(new.iloc[:, places[at]].array, self.levels[name], name)
            panels.append(_panel(codes, self.levels[name]))
        kept = new.copy(deep=False)
        layout = replace(self, index=new.index.view(), left_out={}, context=kept, attrs=kept.attrs)
        return Table(layout, InMemory(panels))

    def match_scores(self, scores: Any, components: pd.Index) -> Table:
        """Read the components' columns from a frame of scores."""
        table = super().match_scores(require_frame(scores), components)
        return Table(replace(self, index=table.layout.row_index, context=None), table.matrix)

    def _spans(self) -> zip[tuple[Hashable, slice]]:
        return zip(self.sources, runs(np.diff(self.source_numbers)), strict=True)


def read_mixed(
    frame: pd.DataFrame, columns: Array | None, reserved: dict[Hashable, str], counted: bool
) -> Table:
    """Read the numeric and categorical columns at some positions, except those `reserved`."""
    labels: Any = frame.columns
    panels, kept = list[Panel](), list[int]()
    reasons = dict.fromkeys(mistakes.saved_index(frame), mistakes.SAVED_INDEX)
    for label, why in reserved.items():
        reasons |= dict.fromkeys(positions_of(labels, label).tolist(), why)
    levels: dict[Hashable, pd.Index] = {}
    wanted = [
        at
        for at in (range(len(labels)) if columns is None else columns.tolist())
        if at not in reasons
    ]
    arrays = [column.array for _, column in frame.items()]
    each = for_each if worth_threads(*frame.shape) else map
    for at, found in zip(
        wanted, each(lambda at: levels_of(arrays[at], labels[at]), wanted), strict=True
    ):
        if not found:
            numbers, others = panels_of(frame, np.array([at]))
            panels += numbers
            reasons |= others
        elif not len(found[1]) or (identifies_rows(*found) and not counted):
            reasons[at] = "identifier" if len(found[1]) else "no values"
        else:
            refuse_lookalikes(found[1], labels[at])
            levels[labels[at]] = found[1]
            panels.append(_panel(*found))
        kept += [at] * (at not in reasons)
    left_out: dict[Hashable, str] = {labels[at]: why for at, why in reasons.items()}
    if not kept:
        raise ValueError(no_variables(left_out))
    if len(kept) == len(levels) == 1:
        raise ValueError(
            f"Only {labels[kept[0]]!r} can take part, and one categorical column has no "
            "components. Check the separator and header that the file was read with."
        )
    require_unique(labels[kept])
    context = frame.copy(deep=False)
    plain = FrameLayout(frame.index.view(), labels[kept], left_out, context, context.attrs)
    return Table(MixedLayout.of(plain, levels), InMemory(panels))


def _panel(codes: Array, levels: pd.Index) -> Computed:
    narrow = codes.astype(np.min_scalar_type(-len(levels) - 1))
    return Computed((len(codes), len(levels)), partial(indicators, narrow, len(levels)))
