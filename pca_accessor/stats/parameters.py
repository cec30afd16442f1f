"""The numbers of parameters in Flury's models."""


def hierarchy_parameters(p: int, n_groups: int) -> dict[str, int]:
    """Count the parameters of each of Flury's models, most restrictive first."""
    equal, others = p * (p + 1) // 2, n_groups - 1
    partial = {f"CPC({q})": common_parameters(p, n_groups, q) for q in range(p - 2, 0, -1)}
    return {
        "equal": equal,
        "proportional": equal + others,
        "CPC": common_parameters(p, n_groups, p),
        **partial,
        "unrelated": n_groups * equal,
    }


def common_parameters(p: int, n_groups: int, n_common: int) -> int:
    """Count the parameters of the model with `n_common` common vectors."""
    free = p - n_common
    return p * (p - 1) // 2 + n_groups * p + (n_groups - 1) * free * (free - 1) // 2
