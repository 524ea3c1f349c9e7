"""Draw functions for the layers and losses of neural networks."""
