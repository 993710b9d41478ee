"""The record of runs: one SQLite database each."""
