"""Container engines: around single jobs, and as long-lived locations."""
