"""Recordings, data sets, splits and the HDF5 store."""
