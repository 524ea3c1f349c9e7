"""The operators that difffuzz knows, judged against its own exact references."""
