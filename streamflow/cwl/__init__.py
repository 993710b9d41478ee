"""What CWL means, with no knowledge of where jobs run."""
