"""Bringing the members of older files to the present format."""

from typing import Any

import numpy as np

from pca_accessor.io.codec import State

_KINDS = frozendict(
    PCAResult="table",
    RotatedPCAResult="rotated",
    GroupedPCAResult="groups",
    CommonPCAResult="common",
    RollingPCAResult="windows",
)


def from_version_1(tag: str, old: State) -> tuple[str, State]:
    """Flatten the nested records of version 1. Return the kind of result and its members."""
    kind, fit = _KINDS[tag], old.get("fit", {})
    state = State(old | fit, labels=old["layout"], components=old["names"])
    if kind in ("table", "rotated"):
        spectra = fit["spectra"]
        state["options"] = spectra["options"]
        state["spectrum"] = spectra["known_analysed"]
        state["correlation_spectrum"] = spectra["known_unit"]
        if imputer := spectra["imputer"]:
            state["steps"] = [State(imputer, step="impute", filled=fit["imputed"])]
    if kind in ("groups", "common"):
        state |= {
            "scores": old["score_values"],
            "codes": old["groups"]["codes"],
            "groups": old["groups"]["labels"],
        }
    if kind == "windows":
        state |= fit["windows"] | {"all_labels": old["whole"]}
    if batch := state.get("batch"):
        state |= {"models": batch["models"], "steps": _imputers(**batch)}
    state["options"] = State(state["options"], textbook=True)
    return kind, state


def _imputers(models: State, shrinkage: Any, imputed: Any) -> dict[int, list[State]]:
    """Give each fitted member of a batch the step that it held as one row of `shrinkage`."""
    if shrinkage is None:
        return {}
    steps = {}
    for member in np.flatnonzero(~np.isnan(models["values"][:, 0])).tolist():
        model = State({k: v[member] for k, v in models.items() if v is not None})
        own = State(shrinkage=shrinkage[member], filled=bool(imputed[member]))
        steps[member] = [State(own, step="impute", model=model)]
    return steps
