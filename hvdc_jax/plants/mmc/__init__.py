"""The two-terminal MMC link."""
