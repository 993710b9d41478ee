"""Batch queues: one connector, and a dialect for each scheduler."""
