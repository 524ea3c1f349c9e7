"""Draw functions for products, factorisations, solvers and norms."""
