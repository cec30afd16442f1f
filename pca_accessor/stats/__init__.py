"""Tests, intervals and limits, on plain arrays."""
