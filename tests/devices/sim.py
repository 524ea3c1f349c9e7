"""The adapter for the simulated device."""

import faults  # noqa: F401

import difffuzz

adapter = difffuzz.extend("torch", device="sim")
