"""Stand-ins for a compiled parser that meets a damaged file."""

import os


def crash(path):
    os._exit(3)


def hang(path):
    while True:
        pass


def swell(path):
    held = b"x" * 2**27
    while held:
        pass
