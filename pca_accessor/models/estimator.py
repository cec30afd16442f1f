"""The one way to fit a matrix. Groups, windows, the bootstrap and cross-validation use it too."""

from functools import partial

from pca_accessor.matrix.blocks import Matrix
from pca_accessor.model import Fit
from pca_accessor.options import Options
from pca_accessor.prepare.embedding import Embedding
from pca_accessor.prepare.gaps import Imputer
from pca_accessor.prepare.scaling import in_safe_units
from pca_accessor.prepare.screening import constants
from pca_accessor.prepare.steps import Step
from pca_accessor.solvers.choose import solve


def steps_for(options: Options) -> list[type[Step]]:
    """Return the preparation steps that the options ask for, in order."""
    asked: dict[type[Step], bool] = {Imputer: options.fills_gaps, Embedding: options.embed > 1}
    return [kind for kind, wanted in asked.items() if wanted]


def estimate(matrix: Matrix, options: Options) -> tuple[list[Step], Fit]:
    """Prepare the rows, estimate their scatter, and solve."""
    steps = []
    for kind in steps_for(options):
        steps.append(kind.fit(matrix, options, estimate_prepared))
        matrix = steps[-1].apply(matrix)
    return steps, estimate_prepared(matrix, options)


def estimate_prepared(matrix: Matrix, options: Options, vectors: bool = True) -> Fit:
    """Fit rows that have been through their steps. Wide data can skip the `vectors`."""
    fit = in_safe_units(partial(solve, options=options, vectors=vectors), matrix, options)
    model = fit.model
    idle = constants(matrix, fit.moments, model.active, options)
    if not idle.any():
        return fit
    fit = estimate_prepared(matrix.blanked(idle), options, vectors)
    fit.model.mean[idle] = model.mean[idle]
    return fit
