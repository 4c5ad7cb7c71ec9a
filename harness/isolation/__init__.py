"""Keeping a replay from changing anything outside itself.

Python's file functions and `sqlite3` are redirected to private copies in a scratch folder, on every
platform. On Linux the kernel is the backstop: it refuses any other write and any connection, from
native code and child processes too. `sandbox.py` puts the two together.

This package imports only the standard library and the registry of patches, since it is loaded first.
"""
