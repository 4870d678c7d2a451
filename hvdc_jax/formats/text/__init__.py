"""Delimited text and workbooks: their cells, numerals and small tables."""
