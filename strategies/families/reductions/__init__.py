"""Draw functions for reductions, scans, order statistics and counts."""
