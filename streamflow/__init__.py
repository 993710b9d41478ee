"""A hybrid runner for CWL workflows."""

__version__ = "1.0.0"
