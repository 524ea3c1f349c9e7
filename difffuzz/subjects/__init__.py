"""What difffuzz can test, a folder each. `difffuzz.subject` has their interface."""
