"""Print a PCA of the Palmer penguins."""

import pca_accessor

penguins = pca_accessor.datasets.penguins()
result = penguins.pca.fit(2, standardize=True)
scores = result.scores

print(result)
print(f"\nScores: {len(scores)} rows, of which {scores.PC1.isna().sum()} are NaN")
print(scores.head())
