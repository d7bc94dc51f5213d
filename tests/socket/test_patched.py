import asyncio
import errno
import http.server
import io
import multiprocessing.connection
import os
import socket
import traceback
import urllib.request
import xmlrpc.client
import xmlrpc.server
from contextlib import closing

import aiohttp
import httpx
import pytest
import requests

import gridnet
from gridnet.socket import create_server, patched
from tests.background.fixtures import PAYLOAD, same
from tests.socket.web import Mirror, serving

pytestmark = pytest.mark.usefixtures("grid")


def by_urllib(url, tls):
    with urllib.request.urlopen(url, PAYLOAD, timeout=60, context=tls.client) as response:
        return response.read()


def by_requests(url, tls):
    with requests.Session() as session:
        session.post(url, b"the second request uses this connection again", verify=tls.file)
        return session.post(url, PAYLOAD, verify=tls.file).content


def by_httpx(url, tls):
    with httpx.Client(verify=tls.client, timeout=60) as client:
        client.post(url, content=b"the second request uses this connection again")
        return client.post(url, content=PAYLOAD).content


def by_async_httpx(url, tls):
    async def post():
        async with httpx.AsyncClient(verify=tls.client, timeout=60) as client:
            return (await client.post(url, content=PAYLOAD)).content

    return asyncio.run(post())


def by_aiohttp(url, tls):
    async def post():
        async with aiohttp.ClientSession(trust_env=True) as session:
            return await (await session.post(url, data=io.BytesIO(PAYLOAD), ssl=tls.client)).read()

    return asyncio.run(post())


@pytest.fixture(params=[by_urllib, by_requests, by_httpx, by_async_httpx, by_aiohttp])
def post(request, tls):
    return lambda url: request.param(url, tls)


def web_server(host, port):
    return http.server.ThreadingHTTPServer((host, port), Mirror)


@pytest.mark.parametrize("scheme, port", [("http", 80), ("https", 443)])
def test_web_clients_reach_the_grid(post, tls, scheme, port):
    with patched():
        server = web_server("bob.grid", port)
        assert server.server_address == ("bob.grid", port)
        if scheme == "https":
            server.socket = tls.server.wrap_socket(server.socket, server_side=True)
        with serving(server):
            assert same(post(f"{scheme}://bob.grid/"), PAYLOAD[::-1])


def test_every_method(only):
    with patched(), serving(web_server("bob.grid", 8080)):
        response = requests.post("http://Bob.Grid.:8080", b"abc")
        assert response.content == b"cba" and response.headers["Client"].endswith(".grid")
        with socket.create_connection(("bob.grid", 8080)) as sock:
            assert sock.path.method == only


def test_other_names_are_left_alone(post, monkeypatch):
    monkeypatch.setattr(gridnet.background, "connect", None)
    with patched(), serving(web_server("localhost", 0)) as server:
        assert same(post(f"http://localhost:{server.server_port}"), PAYLOAD[::-1])


@pytest.mark.parametrize("variable", [None, "no_proxy", "NO_PROXY"])
def test_a_proxy_never_hears_of_the_grid(post, monkeypatch, variable):
    for each in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(each, raising=False)
    if variable:
        monkeypatch.setenv(variable, "intranet")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    before = dict(os.environ)
    with patched(), serving(web_server("bob.grid", 80)):
        assert same(post("http://bob.grid"), PAYLOAD[::-1])
        assert bool(urllib.request.proxy_bypass("intranet")) == bool(variable)
    assert os.environ == before


@pytest.mark.parametrize("post", [by_urllib, by_requests, by_httpx, by_aiohttp], indirect=True)
def test_failures_keep_their_reason(post):
    with patched(), create_server(("bob", 1)), pytest.raises(Exception) as raised:
        post("http://bob.grid:81")
    assert "no listener on port 81" in "".join(traceback.format_exception(raised.value))


def test_xmlrpc():
    with patched(), serving(xmlrpc.server.SimpleXMLRPCServer(("bob.grid", 80), logRequests=False)) as server:
        server.register_function(pow)
        with xmlrpc.client.ServerProxy("http://bob.grid") as proxy:
            assert proxy.pow(2, 10) == 1024


def test_multiprocessing_listener(meanwhile):
    with patched(), multiprocessing.connection.Listener(("bob.grid", 0), authkey=b"key") as listener:
        accepting = meanwhile(listener.accept)
        with multiprocessing.connection.Client(listener.address, authkey=b"key") as one, accepting() as other:
            one.send([1, 2])
            assert other.recv() == [1, 2]


def test_asyncio_servers():
    async def greet(reader, writer):
        writer.write(writer.get_extra_info("sockname")[0].encode())
        writer.close()

    async def main():
        async with await asyncio.start_server(greet, "bob.grid", 80):
            reader, writer = await asyncio.open_connection("bob.grid", 80)
            with closing(writer):
                return await reader.read(), writer.get_extra_info("peername")

    with patched():
        assert asyncio.run(main()) == (b"bob.grid", ("bob.grid", 80))


def test_plain_sockets_outlive_the_block():
    with create_server(("bob", 80)) as server, socket.socket() as sock:
        with patched():
            assert sock.connect_ex(("bob.grid", 81)) == errno.ECONNREFUSED
            assert sock.connect_ex((socket.gethostbyname("bob.grid"), 80)) == 0
            assert sock.getpeername() == ("bob.grid", 80)
            with pytest.raises(OSError) as raised:
                sock.connect(("bob.grid", 80))
            assert raised.value.errno == errno.EISCONN
        sock.sendall(b"x")
        with server.accept()[0] as accepted:
            assert accepted.recv(1) == b"x"


def test_the_grid_has_only_streams():
    with patched(), socket.socket(type=socket.SOCK_DGRAM) as sock:
        for use in sock.connect, lambda address: socket.getaddrinfo(*address, type=socket.SOCK_DGRAM):
            with pytest.raises(socket.gaierror, match="SOCK_STREAM"):
                use(("bob.grid", 53))


def test_blocks_overlap_and_leave_no_trace():
    def state():
        return [
            dict(vars(each))
            for each in (socket, socket.socket, asyncio.selector_events.BaseSelectorEventLoop)
        ]

    before, first = state(), patched()
    first.__enter__()
    with pytest.raises(KeyError), patched():
        first.__exit__(None, None, None)
        assert socket.getaddrinfo("bob.grid", None)[0][4] == ("bob.grid", 0)
        raise KeyError
    assert state() == before
