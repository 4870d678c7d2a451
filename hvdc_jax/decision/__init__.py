"""The decision rules: from a network's scores over time to findings, "healthy" or "unknown"."""
