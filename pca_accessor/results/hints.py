"""Pointing a guessed name to the member that it means."""

from collections.abc import Mapping

#: What scikit-learn, R, eofs and xeofs call things.
_ELSEWHERE = {
    "loadings": ("components", "eigenvectors", "eofs", "rotation"),
    "eigenvalues": ("explained_variance",),
    "scores": ("pcs",),
    "transform": ("predict",),
}


def hint(name: str, owner: type, namespaces: Mapping[str, type]) -> str:
    """Return a sentence that says where `name` is, or nothing."""
    bare = name.rstrip("_")
    found = [own for own, others in _ELSEWHERE.items() if bare in others]
    found += [bare] if hasattr(owner, bare) else []
    found += [f"{space}.{bare}" for space, kind in namespaces.items() if hasattr(kind, bare)]
    return f" Use .{' or .'.join(found)}." if found and not name.startswith("_") else ""


class Namespace:
    """A group of members, which it lists when printed."""

    def __repr__(self) -> str:
        members = [name for name in dir(type(self)) if not name.startswith("_")]
        return f"{type(self).__name__}: {', '.join(members)}"
