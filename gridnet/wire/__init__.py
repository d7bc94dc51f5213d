"""The protocol without any I/O: bytes in, bytes out."""
