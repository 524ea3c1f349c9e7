"""What each operator should give: a record and a reference for each, in a file or folder for each family."""
