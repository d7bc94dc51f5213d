"""An echo server and its client. With a router running:

python examples/echo.py serve
python examples/echo.py "hello, bob"
"""

import sys

import trio

import gridnet


async def echo(stream):
    try:
        async for data in stream:
            await stream.send_all(data)
    except trio.BrokenResourceError as error:
        print(error)


async def serve():
    async with gridnet.open_factory("bob") as factory:
        listener = await factory.listen(7)
        print("bob listens on port 7", flush=True)
        await trio.serve_listeners(echo, [listener])


async def say(text):
    async with gridnet.open_factory() as factory, await factory.connect("bob", 7) as stream:
        await stream.send_all(text.encode())
        await stream.send_eof()
        answer = b"".join([data async for data in stream])
        print(f"{stream.peer} said {answer.decode()!r} ({stream.path.method})")


if sys.argv[1:] == ["serve"]:
    trio.run(serve)
else:
    trio.run(say, " ".join(sys.argv[1:]) or "hello")
