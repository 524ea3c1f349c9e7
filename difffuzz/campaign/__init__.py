"""Running things: fuzzing within a budget, shrinking and diagnosing what fails, replaying, and checking one call."""
