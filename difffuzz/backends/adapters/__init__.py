"""The built-in adapters, each with a file for each family of operators. Only worker processes import them.

A function that a spelling names, such as `copied`, runs with the call. Scripts print it, with its docstring.
"""
