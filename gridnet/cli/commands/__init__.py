"""Each module here has a typer `app` with its commands, and imports what they need only when they run."""
