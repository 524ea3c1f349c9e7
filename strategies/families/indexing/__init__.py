"""Draw functions for the operators that move, gather and scatter elements."""
