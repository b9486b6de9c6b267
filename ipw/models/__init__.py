"""From a model spec to an Agno model; the embedded engine."""
