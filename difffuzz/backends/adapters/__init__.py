"""The built-in adapters. Only worker processes import them."""
