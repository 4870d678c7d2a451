"""An MMC station, known by its nameplate."""
