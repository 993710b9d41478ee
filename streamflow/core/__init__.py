"""Small value types, errors and interfaces that every other package shares."""
