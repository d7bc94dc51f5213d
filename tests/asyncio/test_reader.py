import asyncio

from hypothesis import given, settings
from hypothesis import strategies as st

from gridnet.asyncio.reader import Reader
from tests.background.fixtures import PAYLOAD, same

steps = st.tuples(st.sampled_from(["feed", "read", "cancel", "turn"]), st.sampled_from([1, 20_000, 50_000]))


async def play(kind, script):
    reader, fed, reads = kind(), 0, []
    for action, size in script:
        if action == "feed":
            reader.feed_data(PAYLOAD[fed : fed + size])
            fed += size
        elif action == "read" and (not reads or reads[-1].done()):
            reads.append(asyncio.create_task(reader.read(size)))
        elif action == "cancel" and reads:
            reads[-1].cancel()
        if action in ("read", "turn"):
            await asyncio.sleep(0)
    reader.feed_eof()
    results = await asyncio.gather(*reads, return_exceptions=True)
    return [result for result in results if isinstance(result, bytes)], await reader.read()


@settings(max_examples=500)
@given(st.lists(steps, min_size=4, max_size=16))
def test_it_reads_exactly_as_asyncio_does(script):
    assert same(asyncio.run(play(Reader, script)), asyncio.run(play(asyncio.StreamReader, script)))


def test_a_waiting_read_gets_the_very_chunk():
    async def main():
        reader = Reader()
        asyncio.get_running_loop().call_soon(reader.feed_data, PAYLOAD)
        return await reader.read(len(PAYLOAD)) is PAYLOAD

    assert asyncio.run(main())
