"""The two processes at the ends of a route. Every interface runs the same workloads."""
