"""The standard library's web server and client, with one line added to each.

python examples/patched.py serve        # offers the current folder to the grid
python examples/patched.py notes.txt    # prints one of its files, on any other machine
"""

import sys
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import gridnet.socket

if sys.argv[1:] == ["serve"]:
    with (
        gridnet.socket.patched(),
        ThreadingHTTPServer(("bob.grid", 8080), SimpleHTTPRequestHandler) as server,
    ):
        print("listening", flush=True)
        server.serve_forever()
else:
    with gridnet.socket.patched(), urlopen(f"http://bob.grid:8080/{''.join(sys.argv[1:])}") as response:
        sys.stdout.buffer.write(response.read())
