"""The sampling variance of a mean of influences, for rows that may be heavy-tailed or serial.

Every estimate here is close to a weighted mean of one influence for each row. m influences of r
rows are (m, r). Serial rows are added up in b stretches of time, which are single steps unless
the series is long, and Geyer's (1992) initial monotone sequence sums their autocorrelations.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
lazy from scipy import fft, special

from pca_accessor.arrays import Array, Rows, reciprocal, slices, take_rows
from pca_accessor.matrix.blocks import Block, Matrix
from pca_accessor.models.rows import stretches

#: Takes some rows as (p, r), and their places, to a new array (m, r).
type Influence = Callable[[Array, Rows], Array]

MOST_STRETCHES, _FEWEST_STRETCHES = 1024, 24
#: So many influences stay in the processor's cache together.
_PIECE = 2**16


@dataclass
class Spread:
    """How m influences vary from row to row, and from one stretch of time to the next."""

    #: The variance of each mean, were the rows independent.
    variance: Array
    kurtosis: Array
    n_rows: float
    #: All covariances (m, m) of the means, if they were asked for.
    covariance: Array | None = None
    #: For serial rows: the lagged products (m, h) of the stretches' sums, and their rows (b).
    lagged: Array | None = None
    lengths: Array | None = None
    #: For a panel: the variances that its series' sums give, and the rows in each series.
    clustered: Array | None = None
    members: Array | None = None

    def __getitem__(self, part: slice) -> Self:
        return self._mapped(lambda each: each[part], self.kurtosis[part])

    def pooled(self, weights: Array) -> Self:
        """Add up the influences' variances with `weights` (g, m), for tests of several at once."""
        return self._mapped(weights.__matmul__, np.full(len(weights), 3.0))

    def _mapped(self, change: Callable[[Array], Array], kurtosis: Array) -> Self:
        lagged, clustered = (
            None if x is None else change(x) for x in (self.lagged, self.clustered)
        )
        variance = change(self.variance)
        return replace(
            self, variance=variance, kurtosis=kurtosis, lagged=lagged, clustered=clustered
        )

    @property
    def persistence(self) -> Array:
        """The correlation of each stretch with the next, less its bias."""
        if self.lagged is None or self.lengths is None or (b := len(self.lengths)) < 3:
            return np.zeros(len(self.variance))
        found = self.lagged[:, 1] * reciprocal(self.lagged[:, 0]) * b / (b - 1)
        return np.asarray(np.clip(found + (1 + 3 * found) / b, 2 / b - 1, 1 - 2 / b))

    def inflation(self, floor: Array | float) -> tuple[Array, Array, Array]:
        """Return what dependence multiplies each variance by, its least value, and the lags' share.

        Short series hide their own persistence, so `floor` gives what an AR(1) would imply.
        """
        ones = np.ones(len(self.variance))
        if self.lagged is None or self.lengths is None:
            return ones, ones, ones / self.n_rows
        b = len(self.lengths)
        later = self.lagged[:, 1 : 1 + 2 * (b // 8)] * reciprocal(self.lagged[:, :1])
        pairs: Array = later[:, ::2] + later[:, 1::2]
        pairs = np.minimum.accumulate(pairs, axis=1).clip(0)
        width = 1 + 4 * (pairs > 0).sum(axis=1)
        summed = (1 + 2 * pairs.sum(axis=1)) * (b - 1) / np.maximum(b - width, 1)
        within = self.lagged[:, 0] * reciprocal(self.variance) * b / max(b - 1, 1)
        least = np.maximum(within * floor, 1.0)
        inflation, share = np.maximum(within * summed, least), width / b
        if self.clustered is not None and self.members is not None:
            # Each series may keep its own level, which the sums over all of them hide.
            by_series = self.clustered * reciprocal(self.variance)
            share = np.where(by_series > inflation, 1 / len(self.members), share)
            inflation = np.maximum(inflation, by_series)
        return inflation, least, share

    def errors(self, floor: Array | float, n_effective: Array | float) -> tuple[Array, Array]:
        """Return each mean's standard error, or NaN, and its degrees of freedom."""
        inflation, least, width = self.inflation(floor)
        dof = 1 / np.maximum(width + (self.kurtosis - 3) / (2 * self.n_rows), 1 / self.n_rows)
        enough = has_enough(n_effective, least)
        return np.where(enough, np.sqrt(inflation * self.variance), np.nan), dof

    def widened(self, floor: Array | float, n_effective: Array | float) -> Array:
        """Return standard errors of which 1.96 to either side make a 95% interval."""
        errors, dof = self.errors(floor, n_effective)
        return np.asarray(errors * special.stdtrit(dof, 0.975) / special.ndtri(0.975))


def has_enough(n: Array | float, inflation: Array | float = 1.0) -> Array:
    """Tell whether rows count for about ten independent ones, and so can show a variance."""
    # Persistence is estimated generously, so fewer will do than where the count is known.
    return np.asarray((n > 10 - 1e-9) & (n > 7 * inflation))


def product_inflation(left: Array, right: Array) -> Array:
    """Return what dependence multiplies the variance of a product of two AR(1) series by."""
    return np.asarray((1 + left * right) / (1 - left * right))


@dataclass
class Sampler:
    """Measures the spread of influences over the rows of a matrix."""

    matrix: Matrix
    weights: Array
    #: How many identical rows each one stands for.
    counts: Array
    #: Each row's step in time, if neighbours may depend on each other.
    steps: Array | None = None
    #: In a panel, each row's series.
    series: Array | None = None

    def spread(
        self, influence: Influence, count: int, cross: bool = False, centre: bool = False
    ) -> Spread:
        """Pass over the rows for `count` influences. With `cross`, find their covariances too.

        Variances are about zero, unless the influences have means to `centre` them on.
        """
        n, places, lengths = self.counts.sum(), None, None
        shares = np.maximum(self.counts, 1.0)
        np.divide(self.weights, shares, out=shares)
        shares /= self.weights.sum()
        most = int(np.clip(2**19 // count, _FEWEST_STRETCHES, MOST_STRETCHES))
        if self.steps is not None:
            places = stretches(self.steps, most, self.counts > 0)
            lengths = np.bincount(places, self.counts)
        tally = _Tally(influence, count, cross, shares, self.counts, places)
        with np.errstate(all="ignore"):
            squares, fourth, products, sums = self.matrix.fold(0, tally.block, _added)
            kurtosis = np.where(squares > 0, n * fourth / squares / squares, 3.0)
        spread = Spread(squares * n / max(n - 1, 1), kurtosis, float(n))
        mean = sums.sum(axis=0)
        if cross:
            spread.covariance = products * n / max(n - 1, 1)
        if lengths is not None and places is not None:
            # A mean that is not quite zero would pass for persistence.
            _centre(sums, np.bincount(places, shares * self.counts), mean)
            spread.lengths = lengths
            spread.lagged = lagged_products(sums.T, max(2 * (len(lengths) // 8), 1))
        if self.series is not None:
            places = stretches(self.series, most, self.counts > 0)
            with np.errstate(all="ignore"):
                sums = self.matrix.fold(
                    0, replace(tally, cross=False, places=places).block, _added
                )[3]
            _centre(sums, np.bincount(places, shares * self.counts), mean)
            spread.members = np.bincount(places, self.counts)
            spread.clustered = np.square(sums).sum(axis=0) * len(sums) / max(len(sums) - 1, 1)
        if centre:
            spread.variance -= np.minimum(mean**2 * (shares**2 @ self.counts), squares)
        return spread


def _centre(sums: Array, shares: Array, mean: Array) -> None:
    for span in slices(len(sums), _PIECE // len(mean)):
        sums[span] -= np.outer(shares[span], mean)


def lagged_products(series: Array, lags: int) -> Array:
    """Return the sums of u[t] u[t + h], for h from 0 to `lags`, of each series (m, b)."""
    size = fft.next_fast_len(series.shape[1] + lags, real=True)
    out = np.empty((len(series), lags + 1))
    for span in slices(len(series), _PIECE // size):
        spectrum = fft.rfft(series[span], size)
        out[span] = fft.irfft(spectrum.real**2 + spectrum.imag**2, size)[:, : lags + 1]
    return out


type _Sums = tuple[Array, Array, Array, Array]


@dataclass
class _Tally:
    influence: Influence
    count: int
    cross: bool
    shares: Array
    counts: Array
    places: Array | None

    def block(self, block: Block) -> _Sums:
        values, first, m = block.read(), block.rows.start, self.count
        places = None if self.places is None else self.places[block.rows]
        order = None
        if places is not None and (np.diff(places) < 0).any():
            order = np.argsort(places, kind="stable")
            values, places = take_rows(values, order), places[order]
        squares, fourth, products = np.zeros(m), np.zeros(m), np.zeros((m * self.cross,) * 2)
        sums = np.zeros((1 if places is None else places.max(initial=0) + 1, m))
        for span in slices(len(values), max(_PIECE // m, min(256, 2**19 // m), 1)):
            own = slice(first + span.start, first + span.stop)
            rows: Rows = own if order is None else first + order[span]
            found, counts = self.influence(values[span].T, rows), self.counts[rows]
            found *= self.shares[rows]
            if self.cross:
                rooted = found * np.sqrt(counts)
                products += rooted @ rooted.T
            if places is None:
                sums[0] += found @ counts
            else:
                (starts,) = np.diff(places[span], prepend=-1).nonzero()
                counted = found if counts.max() <= 1 else found * counts
                sums[places[span][starts]] += np.add.reduceat(counted, starts, axis=1).T
            found *= found
            squares += found @ counts
            found *= found
            fourth += found @ counts
        return squares, fourth, products, sums


def _added(left: _Sums, right: _Sums) -> _Sums:
    shorter, longer = sorted((left[3], right[3]), key=len)
    longer[: len(shorter)] += shorter
    return left[0] + right[0], left[1] + right[1], left[2] + right[2], longer
