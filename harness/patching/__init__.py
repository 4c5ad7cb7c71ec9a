"""Hooking into Python and into other libraries, without changing the objects that the app holds."""
