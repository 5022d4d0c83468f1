import asyncio

import uvloop


def pytest_asyncio_loop_factories():
    """`main` runs on uvloop, and an embedded manager on either. Their transports differ."""
    return {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}
