"""torch's own list of operators and samples, each judged against a plainer way to make the same call."""
