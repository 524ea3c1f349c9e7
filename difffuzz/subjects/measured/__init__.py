"""No subject itself, but what pairs and OpInfo share: a reference whose tolerance is measured in the worker."""
