"""A TCP proxy on loopback that adds latency and leaves bandwidth alone."""

import asyncio
import threading
from contextlib import contextmanager, suppress


@contextmanager
def delayed(port, round_trip):
    """Gives the port of a proxy to `port`, which adds `round_trip` seconds, half in each direction."""

    async def forward(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                loop.call_later(round_trip / 2, writer.write, data)
        await asyncio.sleep(round_trip / 2)
        writer.close()

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(forward(reader, far_writer), forward(far_reader, writer))

    async def stop():
        server.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        asyncio.run_coroutine_threadsafe(stop(), loop).result(30)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
