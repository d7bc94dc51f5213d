"""Checked traffic and N-Queens in the lab, while its routers, workers, links and gateways fail."""
