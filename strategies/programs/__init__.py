"""Generates programs: cases of several calls, which a compiler can fuse, reorder and simplify. See `generate.py`."""
