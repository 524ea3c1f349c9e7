"""torch's own table of operators, inside a worker."""
