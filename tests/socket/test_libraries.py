"""Unmodified libraries, over the kernel's sockets and the grid's."""

import asyncio
import http.client
import http.server
import multiprocessing.connection
import socketserver
import ssl
import xmlrpc.client
import xmlrpc.server
from contextlib import closing

import pytest

from tests.background.fixtures import PAYLOAD, same
from tests.socket.web import Mirror, serving


def on(network, kind, *handler, **options):
    server = kind(None, *handler, bind_and_activate=False, **options)
    server.socket.close()
    server.socket = network.listen()
    return server


def web_client(network, server):
    client = http.client.HTTPConnection(*server.socket.getsockname())
    client.sock = network.connect((client.host, client.port))
    return client


def check_requests(client):
    for body in b"", b"small", PAYLOAD:
        client.request("POST", "/", body, {"Connection": "close" if body is PAYLOAD else "keep-alive"})
        assert same(client.getresponse().read(), body[::-1])
    client.close()


class ForkingServer(socketserver.ForkingMixIn, http.server.HTTPServer):
    pass


@pytest.mark.parametrize("kind", [http.server.HTTPServer, http.server.ThreadingHTTPServer, ForkingServer])
def test_http(network, kind):
    with serving(on(network, kind, Mirror)) as server:
        for _ in range(2):
            check_requests(web_client(network, server))


def test_xmlrpc(network):
    class Transport(xmlrpc.client.Transport):
        def make_connection(self, host):
            return web_client(network, server)

    with serving(on(network, xmlrpc.server.SimpleXMLRPCServer, logRequests=False)) as server:
        server.register_function(pow)
        proxy = xmlrpc.client.ServerProxy("http://bob", Transport())
        assert [proxy.pow(2, power) for power in (3, 10)] == [8, 1024]


def test_tls_on_connected_sockets(pair, tls, meanwhile):
    def answer():
        with tls.server.wrap_socket(pair[1], server_side=True) as sock:
            with sock.makefile("rb") as file:
                sock.sendall(file.read(len(PAYLOAD))[::-1])
            sock.unwrap()

    answering = meanwhile(answer)
    with tls.client.wrap_socket(pair[0], server_hostname="bob.grid") as sock:
        sock.sendall(PAYLOAD)
        with sock.makefile("rb") as file:
            assert same(file.read(), PAYLOAD[::-1])
        sock.unwrap()
    answering()


def test_tls_on_a_listening_socket(network, tls):
    server = on(network, http.server.ThreadingHTTPServer, Mirror)
    address = server.socket.getsockname()
    server.socket = tls.server.wrap_socket(server.socket, server_side=True)
    with serving(server):
        client = http.client.HTTPConnection(*address)
        client.sock = tls.client.wrap_socket(network.connect(address), server_hostname="bob.grid")
        check_requests(client)
        with pytest.raises(ssl.SSLCertVerificationError):
            tls.client.wrap_socket(network.connect(address), server_hostname="eve.grid")


def test_multiprocessing_connections(pair, meanwhile):
    one, other = (multiprocessing.connection.Connection(sock.detach()) for sock in pair)
    with one, other:
        challenging = meanwhile(multiprocessing.connection.deliver_challenge, one, b"secret")
        multiprocessing.connection.answer_challenge(other, b"secret")
        challenging()
        assert not other.poll(0.01)
        sending = meanwhile(one.send, {"data": PAYLOAD})
        assert multiprocessing.connection.wait([other]) == [other]
        assert same(other.recv(), {"data": PAYLOAD})
        sending()
        one.close()
        with pytest.raises(EOFError):
            other.recv()


def test_asyncio_takes_the_sockets(network):
    async def shout(reader, writer):
        writer.write((await reader.read()).upper())
        writer.close()

    async def main():
        async with await asyncio.start_server(shout, sock=server):
            reader, writer = await asyncio.open_connection(sock=network.connect(server.getsockname()))
            writer.write(b"hello")
            writer.write_eof()
            with closing(writer):
                return await reader.read()

    server = network.listen()
    assert asyncio.run(main()) == b"HELLO"
