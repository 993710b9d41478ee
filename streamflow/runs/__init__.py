"""Run, resume, rerun and fork: the one place where the parts are wired together."""
