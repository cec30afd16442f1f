"""The options of a fit, checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

from pca_accessor.arguments import check_choice, check_count, is_count, is_number
from pca_accessor.arrays import Array
from pca_accessor.errors import CountError, NotFittedSoError
from pca_accessor.scatter.kinds import Given, Listwise, Pairwise, Scatter

type Missing = Literal["listwise", "pairwise", "impute"]


@dataclass(frozen=True)
class Options:
    """What to fit."""

    n_components: int | float | None = None
    standardize: bool = False
    missing: Missing = "listwise"
    ddof: float = 1
    variable_weights: Array | None = None
    #: The data variable of each column, where all are to have the same total variance.
    balance: Array | None = None
    #: Whether each variable is divided by the square root of its deviation.
    pareto: bool = False
    #: Where levels of categories take part: each column's category, or -1 for a number.
    levels: Array | None = None
    #: The first column of each field, where the variables are the cells of fields.
    field_starts: Array | None = None
    #: In windows, a series that has missed more rows than this has ended.
    max_gap: int = 5
    #: How many values of each variable enter: its own and the earlier ones.
    embed: int = 1
    #: Without it, the means in models and moments are zero, and variances are mean squares.
    center: bool = True
    #: Whether outlying rows get the weight zero.
    robust: bool = False
    #: Whether the row weights count identical rows.
    frequencies: bool = False
    #: Whether the rows are those of a covariance or correlation matrix.
    from_matrix: bool = False
    #: Whether the result knows nothing of its rows, and so has only the textbook's inference.
    textbook: bool = False
    #: Whether data with fewer than `n_components` components gives those that it has.
    at_most: bool = False

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ("listwise", "pairwise", "impute"))
        for name in ("standardize", "center", "robust"):
            if (value := getattr(self, name)) not in (True, False):
                raise TypeError(f"{name}={value!r} must be True or False.")
        if not is_number(self.ddof) or not self.ddof >= 0:
            raise ValueError(f"ddof={self.ddof!r} must be a number, 0 or more.")
        check_count("max_gap", self.max_gap, 0)
        check_count("embed", self.embed, 1)

    @cached_property
    def scatter(self) -> Scatter:
        """The way to estimate the covariance matrix."""
        if self.from_matrix:
            return Given(self.ddof)
        shared = self.ddof, self.center, self.frequencies
        if self.missing == "pairwise":
            return Pairwise(*shared, correlations=self.standardize)
        return Listwise(*shared)

    @property
    def fills_gaps(self) -> bool:
        """Whether a preparation step fills the gaps."""
        return self.missing == "impute"

    @property
    def drops_rows(self) -> bool:
        """Whether a row with a gap is left out."""
        return self.scatter.complete_rows and not self.fills_gaps

    @property
    def has_zero_variable_weights(self) -> bool:
        """Whether some variable has the weight zero."""
        return self.variable_weights is not None and not self.variable_weights.all()

    @property
    def count(self) -> int | None:
        """The number of components, if a valid one was asked for."""
        wanted = self.n_components
        return int(wanted) if is_count(wanted) and wanted else None

    @property
    def share(self) -> float | None:
        """The share of variance to explain, if a valid one was asked for."""
        wanted = self.n_components
        return float(wanted) if wanted and is_number(wanted) and 0 < wanted < 1 else None

    @property
    def rescales(self) -> bool:
        """Whether the analysed variables differ in scale from the data's."""
        return self.estimates_scale or self.variable_weights is not None

    @property
    def estimates_scale(self) -> bool:
        """Whether the variables are divided by something that the data gives."""
        return self.standardize or self.pareto or self.balance is not None

    @property
    def is_plain_correlation(self) -> bool:
        """Whether every analysed variable has the variance 1."""
        return self.standardize and self.variable_weights is self.balance is self.levels is None

    def dimensions(self, active: Array) -> int:
        """Count the directions of the `active` variables (p). A category's levels sum to 1."""
        categories = () if self.levels is None else set(self.levels[active].tolist()) - {-1}
        return int(active.sum()) - len(categories)

    def require_rows(self, what: str) -> None:
        """Raise if the input was a matrix, from which `what` cannot be had."""
        if self.from_matrix:
            raise NotFittedSoError(
                f"{what} needs the rows or their means, and a fit with n_obs= has only their "
                "matrix. Fit the data that the matrix came from."
            )

    def for_prepared(self, **changes: Any) -> Self:
        """Return changed options for rows that have been through their preparation steps."""
        missing = "listwise" if self.fills_gaps else self.missing
        return replace(self, missing=missing, embed=1, **changes)

    def count_within(self, most: int) -> int:
        """Return how many components to compute when the data has `most`."""
        count = self.count
        if self.n_components is None or self.share is not None:
            return most
        if count is None or (count > most and not self.at_most):
            raise CountError(
                f"n_components={self.n_components!r} must be a count from 1 to {most}, "
                "a fraction between 0 and 1, or None for all. There are no more "
                "components than variables, or than usable rows less one."
            )
        return min(count, most)
