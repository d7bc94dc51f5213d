"""`gridnet doctor` and `gridnet status`: probing, judging and showing are kept apart."""
