"""Argument parsing and terminal output for the `streamflow` and `cwl-runner` commands."""
