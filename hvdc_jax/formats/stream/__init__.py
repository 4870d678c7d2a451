"""Reading a recording as it arrives, in constant memory: bytes, then rows, then evenly spaced samples."""
