"""One class for each statistical model: the fitted arrays, with their labels back on."""
