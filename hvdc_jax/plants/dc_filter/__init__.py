"""The DC filters of one pole of a line-commutated link."""
