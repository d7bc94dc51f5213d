"""A line server and its client, on blocking sockets.

python examples/blocking.py serve         # on one machine
python examples/blocking.py hello grid    # on another, wherever it is
"""

import sys

import gridnet.socket


def serve():
    with gridnet.socket.create_server(("bob", 8080)) as server:
        print("listening", flush=True)
        while True:
            sock, _ = server.accept()
            with sock, sock.makefile("rb") as lines:
                for line in lines:
                    sock.sendall(line.upper())


def ask(text):
    with gridnet.socket.create_connection(("bob", 8080), timeout=30) as sock, sock.makefile() as lines:
        sock.sendall(f"{text}\n".encode())
        print(lines.readline().strip(), "by", sock.path.method)


if sys.argv[1:] == ["serve"]:
    serve()
else:
    ask(" ".join(sys.argv[1:]))
