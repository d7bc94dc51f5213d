"""`gridnet cp`. One adaptor offers the source, and another takes it; see `copy`."""
