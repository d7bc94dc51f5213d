"""From what was measured to plain words and a remedy. No I/O."""
