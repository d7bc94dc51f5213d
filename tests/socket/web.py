import http.server
import threading
from contextlib import contextmanager


class Mirror(http.server.BaseHTTPRequestHandler):
    """Answers a POST with its body reversed, and says who asked."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("Client", self.client_address[0])
        self.end_headers()
        self.wfile.write(body[::-1])

    def log_message(self, *args):
        pass


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
