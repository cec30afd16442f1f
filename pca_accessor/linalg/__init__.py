"""Linear algebra on plain arrays, with leading batch axes wherever they make sense."""
