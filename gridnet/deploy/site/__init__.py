"""What runs on a site: its router, and the agent that starts and stops things there."""
