"""Draw the pictures in the docs: ``python -m tests.figures``."""

from pca_accessor import datasets
from tests.support import ROOT, sst, yields


def main():
    penguins = datasets.penguins().pca.fit(standardize=True)
    notes = datasets.banknotes().groupby("status")
    curve = yields().rolling(60).pca.fit(3).rename(["level", "slope", "curvature"])
    curve = curve.orient({"slope": "yield_10y"})
    for name, drawn in {
        "biplot": penguins.plot.biplot(color="species"),
        "overview": penguins.plot(color="species", ellipses=True),
        "sst": sst().pca.fit(4, variable_weights="coslat").plot.loadings(),
        "common": notes.pca.fit_common(n_common=4).plot(),
        "yields": curve.plot(),
    }.items():
        drawn.figure.savefig(ROOT / "docs" / "images" / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main()
