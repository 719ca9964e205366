"""The MCP client that both sides get: one request at a time from here, and load from wrk."""

import json
import subprocess
import time
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any

WITH_SESSIONS, STATELESS = REVISIONS = "2025-11-25", "2026-07-28"
INFO = {"name": "bench", "version": "1"}

# No order is asked for twice, so no answer can be a kept or a shared one.
first_orders = count(10**7, 10**7)


class Client:
    def __init__(self, port: int, revision: str) -> None:
        self.port, self.revision = port, revision
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        if revision == WITH_SESSIONS:
            self.send("initialize", {"protocolVersion": revision, "capabilities": {}, "clientInfo": INFO})
        self.headers["MCP-Protocol-Version"] = revision
        if revision == WITH_SESSIONS:
            self.send("notifications/initialized", {})

    def request(self, method: str, params: dict[str, Any], id: int | str) -> tuple[str, dict[str, str]]:
        headers = dict(self.headers)
        if self.revision == STATELESS:
            headers |= {"Mcp-Method": method} | ({"Mcp-Name": params["name"]} if "name" in params else {})
            meta = {"protocolVersion": self.revision, "clientInfo": INFO, "clientCapabilities": {}}
            params = params | {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}}
        message = {"jsonrpc": "2.0", "method": method, "params": params}
        return json.dumps(message if method.startswith("notifications/") else message | {"id": id}), headers

    def send(self, method: str, params: dict[str, Any]) -> bytes:
        """The whole body of the answer, unparsed."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=600)
        connection.request("POST", "/mcp", *self.request(method, params, id=1))
        response = connection.getresponse()
        body = response.read()
        connection.close()
        assert response.status in (200, 202), body
        if session := response.getheader("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        return body

    def rate(self, tool: str, connections: int, seconds: int) -> float:
        """Right answers a second. It fails if any answer is wrong, or a connection breaks."""
        body, headers = self.request("tools/call", {"name": tool, "arguments": {"order": "NUMBER"}}, id="NUMBER")
        command = ["wrk", "--threads=1", f"--connections={connections}", f"--duration={seconds}s", "--timeout=15s"]
        command += [f"--script={Path(__file__).with_name('calls.lua')}", f"http://127.0.0.1:{self.port}/mcp", "--"]
        command += [str(next(first_orders)), body.replace('"NUMBER"', "NUMBER")]
        command += [f"{name}: {value}" for name, value in headers.items()]
        wrk = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        assert wrk.returncode == 0 and "Socket errors" not in wrk.stdout, wrk.stdout
        # The calls that wrk left behind must not slow the next side.
        time.sleep(0.2)
        return float(wrk.stdout.splitlines()[-1])


def result(body: bytes) -> Any:
    """The result in a body that is JSON, or a stream of events."""
    if not body.startswith(b"{"):
        body = body.rpartition(b"\ndata:")[2].partition(b"\n")[0]
    return json.loads(body)["result"]
