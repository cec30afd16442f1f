"""What a saved file holds of each kind of result: format version 2, member by member.

The names here are the format: a class that renames a field maps it here, and what is not
named is not saved. A member that a file lacks has its default, so a new one needs no new version.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from pca_accessor.io.codec import State
from pca_accessor.labels.inputs import Groups
from pca_accessor.labels.layout import Layout
from pca_accessor.labels.pandas.frame import FrameLayout
from pca_accessor.labels.pandas.mixed import MixedLayout
from pca_accessor.labels.xarray.fields import Field
from pca_accessor.labels.xarray.grid import GridLayout
from pca_accessor.labels.xarray.mixed import MixedGridLayout
from pca_accessor.matrix.source import Source
from pca_accessor.model import Model
from pca_accessor.models.batch import Batch
from pca_accessor.models.cpc.fit import CommonFit
from pca_accessor.models.groups import GroupedFit
from pca_accessor.models.pca import TableFit
from pca_accessor.models.spectra import Spectra
from pca_accessor.models.windows.bounds import Decay, Windows
from pca_accessor.models.windows.fit import RollingFit
from pca_accessor.options import Options
from pca_accessor.prepare.embedding import Embedding
from pca_accessor.prepare.gaps import Imputer
from pca_accessor.prepare.steps import Step

_MODEL = "mean deviation multiplier active values vectors total n_obs n_effective slopes"
_OPTIONS = (
    "n_components standardize missing ddof variable_weights balance field_starts max_gap embed "
    "center robust frequencies textbook from_matrix pareto levels"
)
_FRAME = "index columns left_out attrs series"
_GRID = "samples coords attrs is_array left_out companions"
_FIELD = "name dims features attrs"
_COMMON = "score_covariances bases variances n_common statistic measured"
_WINDOWS = "starts stops series min_periods order must_be_full"
_DECAY = "alpha adjust ignore_na times"
_STEPS: dict[str, tuple[type[Step], str]] = {
    "impute": (Imputer, "model shrinkage filled"),
    "embed": (Embedding, "lags"),
}
_MOVING = "step lag own scoring scores filled"


def state_of(kind: str, layout: Layout, names: pd.Index, **parts: Any) -> State:
    """Return the members that are saved of a result."""
    state = _KINDS[kind][0](**parts)
    options = _take(parts["fit"].options, _OPTIONS)
    return State(labels=_write_layout(layout), components=names, options=options, **state)


def parts_of(kind: str, state: State) -> list[Any]:
    """Return what the result's class is built from."""
    options = Options(**_pick(state["options"], _OPTIONS))
    return [_read_layout(state["labels"]), state["components"], *_KINDS[kind][1](state, options)]


def _take(holder: object, names: str) -> State:
    return State({name: getattr(holder, name) for name in names.split()})


def _pick(state: State, names: str) -> dict[str, Any]:
    return {name: state[name] for name in names.split() if name in state}


def _write_layout(layout: Layout) -> State:
    given = layout.as_given.in_memory()
    if isinstance(given, GridLayout):
        fields = [_take(each, _FIELD) for each in given.fields]
        state = State(_take(given, _GRID), fields=fields)
    else:
        state = _take(given.by_source if isinstance(given, MixedLayout) else given, _FRAME)
    mixed = given.category_numbers() is not None
    return State(state, lags=layout.lags, levels=given.levels if mixed else None)


def _read_layout(state: State) -> Layout:
    layout: Layout
    levels = state.get("levels")
    if "fields" in state:
        fields = [Field(**_pick(each, _FIELD)) for each in state["fields"]]
        kind = GridLayout if levels is None else MixedGridLayout
        layout = kind(fields=fields, levels=dict(levels or {}), **_pick(state, _GRID))
    else:
        plain = FrameLayout(**_pick(state, _FRAME))
        layout = plain if levels is None else MixedLayout.of(plain, dict(levels))
    return layout.lagged(state["lags"]) if state.get("lags", 1) > 1 else layout


def _write_model(model: Model | None) -> State | None:
    return None if model is None else _take(model, _MODEL)


def _read_model(state: State | None) -> Any:
    return state and Model(**_pick(state, _MODEL))


def _write_steps(steps: Sequence[Step]) -> list[State]:
    states = []
    for step in steps:
        name = next(name for name, (kind, _) in _STEPS.items() if type(step) is kind)
        members = _take(step, _STEPS[name][1])
        states.append(
            State(
                {k: _write_model(v) if k == "model" else v for k, v in members.items()}, step=name
            )
        )
    return states


def _read_steps(states: list[State]) -> list[Step]:
    steps = []
    for state in states:
        kind, names = _STEPS[state["step"]]
        steps.append(
            kind(
                **{k: _read_model(v) if k == "model" else v for k, v in _pick(state, names).items()}
            )
        )
    return steps


def _write_scored(fit: TableFit) -> State:
    return State(
        _take(fit, "scores weights"), model=_write_model(fit.model), steps=_write_steps(fit.steps)
    )


def _write_table(fit: TableFit) -> State:
    fit = fit.self_contained()
    return State(
        _write_scored(fit),
        spectrum=_write_model(fit.spectra.known_analysed),
        correlation_spectrum=_write_model(fit.spectra.known_correlations),
        spe_moments=fit.spe_moments,
        measured=fit.spectra.measured,
        all_inlying=fit.all_inlying,
        inlying=fit.known_inlying and _write_inlying(fit.known_inlying),
    )


def _write_inlying(fit: TableFit) -> State:
    unit = fit.spectra.known_correlations
    return State(
        _write_scored(replace(fit, weights=None)),
        correlation_spectrum=_write_model(
            unit and replace(unit, vectors=unit.vectors[:, :0], slopes=None)
        ),
        spe_moments=fit.spe_moments,
    )


def _read_scored(state: State, options: Options) -> TableFit:
    model = _read_model(state["model"])
    spectra = Spectra(model, options, Source(), _read_steps(state.get("steps", [])))
    spectra.known_analysed = _read_model(state.get("spectrum"))
    spectra.known_correlations = _read_model(state.get("correlation_spectrum"))
    spectra.measured = dict(state.get("measured", {}))
    moments = state.get("spe_moments", {})
    return TableFit(model, state["scores"], spectra, state.get("weights"), moments)


def _read_table(state: State, options: Options) -> list[Any]:
    fit = _read_scored(state, options)
    fit.all_inlying = state.get("all_inlying", False)
    if inlying := state.get("inlying"):
        fit.known_inlying = _read_scored(inlying, replace(options, robust=True))
    if fit.scores_hold_rows:
        fit.spectra.stand_in = fit.rows_from_scores()
    return [fit]


def _write_rotated(fit: TableFit, method: str, rotation: Any) -> State:
    return State(_write_scored(fit), method=method, rotation=rotation)


def _read_rotated(state: State, options: Options) -> list[Any]:
    return [_read_scored(state, options), state["method"], state["rotation"]]


def _write_batch(batch: Batch) -> State:
    steps = {member: _write_steps(each) for member, each in batch.steps.items()}
    return State(models=_write_model(batch.models), steps=steps)


def _read_batch(state: State) -> Batch:
    steps = state.get("steps", {})
    return Batch(
        _read_model(state["models"]), {member: _read_steps(steps[member]) for member in steps}
    )


def _write_groups(fit: GroupedFit, groups: Groups) -> State:
    return State(
        _write_batch(fit.batch),
        **_take(fit, "scores weights"),
        groups=groups.labels,
        codes=groups.codes,
    )


def _read_groups(state: State, options: Options) -> list[Any]:
    fit = GroupedFit(_read_batch(state), options, **_pick(state, "scores weights"))
    return [fit, Groups(state["codes"], state["groups"])]


def _write_common(fit: CommonFit, groups: Groups) -> State:
    return State(_write_groups(fit, groups), **_take(fit, _COMMON))


def _read_common(state: State, options: Options) -> list[Any]:
    fit, groups = _read_groups(state, options)
    return [CommonFit(**vars(fit), **_pick(state, _COMMON)), groups]


def _write_windows(fit: RollingFit, whole: Layout, panel: pd.Index | None) -> State:
    decay = fit.windows.decay
    return State(
        _write_batch(fit.batch),
        **_take(fit, _MOVING),
        **_take(fit.windows, _WINDOWS),
        decay=decay and _take(decay, _DECAY),
        all_labels=_write_layout(whole),
        panel=panel,
    )


def _read_windows(state: State, options: Options) -> list[Any]:
    decay = Decay(**_pick(state["decay"], _DECAY)) if state.get("decay") else None
    windows = Windows(**_pick(state, _WINDOWS), decay=decay)
    fit = RollingFit(_read_batch(state), windows, options, **_pick(state, _MOVING), source=Source())
    return [fit, _read_layout(state["all_labels"]), state.get("panel")]


_KINDS: dict[str, tuple[Callable[..., State], Callable[[State, Options], list[Any]]]] = {
    "table": (_write_table, _read_table),
    "rotated": (_write_rotated, _read_rotated),
    "groups": (_write_groups, _read_groups),
    "common": (_write_common, _read_common),
    "windows": (_write_windows, _read_windows),
}
