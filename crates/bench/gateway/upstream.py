"""The API of `orders.yaml`. It parses only what it must, since it shares the cores with what is measured.

usage: upstream.py PORT
"""

import asyncio
import re
import sys

REQUEST = re.compile(rb"(?:GET /orders/(\d+)|POST /orders/(\d+)/payments) HTTP/1\.1\r\n")
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"

paid: set[bytes] = set()


def answer(head: bytes) -> bytes:
    request = REQUEST.match(head)
    assert request, head
    read, written = request.groups()
    if written:
        assert written not in paid, f"order {written!r} was paid twice"
        paid.add(written)
    body = b'{"order":%s,"item":"tea","cents":450}' % (read or written)
    return HEAD % len(body) + body


class Connection(asyncio.Protocol):
    """No request has a body, so each ends with its head."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport, self.unread = transport, b""

    def data_received(self, data: bytes) -> None:
        *heads, self.unread = (self.unread + data).split(b"\r\n\r\n")
        self.transport.writelines(map(answer, heads))


async def main() -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", int(sys.argv[1]))
    await server.serve_forever()


asyncio.run(main())
