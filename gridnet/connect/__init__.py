"""The four ways to connect, the race between them, and the socket factory on top."""
