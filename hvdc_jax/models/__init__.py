"""Flax linen modules. No training code and no I/O."""
