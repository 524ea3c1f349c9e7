"""For each policy of a family: a call, a result that it excuses, and one that it must not."""
