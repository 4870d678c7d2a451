"""Optimisers, preprocessing and the table of methods."""
