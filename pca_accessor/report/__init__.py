"""Showing and storing results: text, HTML, plots, workbooks and saved files."""
