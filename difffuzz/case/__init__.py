"""Cases and outcomes as plain data. Workers import this, so it needs only numpy 1.24."""
