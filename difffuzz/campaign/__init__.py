"""Runs, replays, sweeps and single checks, from their plan to their findings."""
