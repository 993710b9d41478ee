"""What the conformance suite leaves unsaid about some of its cases."""

NEEDS_INTERNET = {"networkaccess"}

NEEDS_IMAGE = set()

REASONS = {}
