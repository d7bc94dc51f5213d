"""gridnet's streams beside plain sockets, TLS, OpenSSH, haproxy, py-libp2p and Dask's comms."""
