"""`gridnet demo`, and the N-Queens solver that it runs."""
