"""Simpler versions of a catalogue case. Nothing here runs a backend."""
