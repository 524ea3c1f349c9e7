"""A small subject: adding integers in numpy, and subtracting them again, must give back what was there."""
