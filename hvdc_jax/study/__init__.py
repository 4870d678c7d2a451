"""The repeated-split study: runner, sweep folder, metrics and statistics."""
