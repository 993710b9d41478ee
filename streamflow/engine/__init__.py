"""Workflow evaluation, the job loop, scheduling and job identity."""
