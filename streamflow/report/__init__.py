"""Reports and provenance, made from a run's record."""
