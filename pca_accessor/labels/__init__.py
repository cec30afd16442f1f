"""The only code that tells pandas from xarray: labels off, and labels back on."""
