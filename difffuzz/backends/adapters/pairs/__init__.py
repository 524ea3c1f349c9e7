"""What a pair needs of each framework. Importing these changes none of its settings."""
