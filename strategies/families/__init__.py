"""Draw functions, in the same seven families as `operators/` has."""
