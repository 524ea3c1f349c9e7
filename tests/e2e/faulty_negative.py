"""A user's `negative` with a fault, and a condition for it, that each test chooses."""

KERNEL = """
import os, random, time
import difffuzz
import numpy as np

calls = []

def f(x):
    calls.append(x)
    if os.environ["FAULTS"] and ({when}):
        {fault}
    return -x

adapter = difffuzz.kernels("numpy", negative=f)
"""
RUN = ("run", "-b", "mine.py", "--op", "negative", "--dtype", "int32", "--seed", 1, "-j", 1)
