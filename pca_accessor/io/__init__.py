"""Results as text, HTML, workbooks and saved files."""
