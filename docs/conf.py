"""Sphinx settings."""

project = "pca_accessor"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = project
html_show_copyright = False
default_role = "literal"
myst_heading_anchors = 2
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
nb_execution_raise_on_error = True
nb_execution_timeout = 180
