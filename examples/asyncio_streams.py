"""A line server and its client, on asyncio's reader and writer.

python examples/asyncio_streams.py serve         # on one machine
python examples/asyncio_streams.py hello grid    # on another, wherever it is
"""

import asyncio
import sys
from contextlib import closing

import gridnet.asyncio


async def shout(reader, writer):
    with closing(writer):
        async for line in reader:
            writer.write(line.upper())
            await writer.drain()


async def serve():
    async with await gridnet.asyncio.start_server(shout, "bob", 8080) as server:
        print("listening", flush=True)
        await server.serve_forever()


async def ask(text):
    reader, writer = await gridnet.asyncio.open_connection("bob", 8080)
    with closing(writer):
        writer.write(f"{text}\n".encode())
        print((await reader.readline()).decode().strip(), "by", writer.get_extra_info("path").method)


asyncio.run(serve() if sys.argv[1:] == ["serve"] else ask(" ".join(sys.argv[1:])))
