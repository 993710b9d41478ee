"""Connectors: the places where commands run."""
