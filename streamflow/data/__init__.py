"""Artifacts, their replicas, and the delivery of outputs."""
