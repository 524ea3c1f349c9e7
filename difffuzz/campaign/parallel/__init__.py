"""Work spread over processes or a cluster. It is handed in as a callable."""
