"""The built-in checkpoint and failure managers."""
