"""The trained model: checkpoint, calibration and verdicts."""
