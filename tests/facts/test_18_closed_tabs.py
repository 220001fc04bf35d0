"""Lesson 18 cancels a request to close a tab. A real server does so when the connection drops."""

import asyncio
import socket

import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse


def test_a_dropped_connection_cancels_a_stream_that_waits_in_its_tool():
    async def main():
        app, began, cancelled = FastAPI(), asyncio.Event(), asyncio.Event()

        async def run():
            yield "Paying"
            began.set()
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                cancelled.set()
                raise

        app.get("/")(lambda: StreamingResponse(run()))
        server = uvicorn.Server(uvicorn.Config(app, log_config=None))
        with socket.create_server(("127.0.0.1", 0)) as listening:
            serving = asyncio.create_task(server.serve([listening]))
            _, tab = await asyncio.open_connection(*listening.getsockname())
            tab.write(b"GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
            await began.wait()
            assert not cancelled.is_set()
            tab.close()
            await cancelled.wait()
            server.should_exit = True
            await serving

    asyncio.run(asyncio.wait_for(main(), 60))
