"""Measures the `toolcall` program beside FastMCP's `from_openapi`, and its writes beside a bare sync."""

import os
import time
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from typing import NamedTuple

import servers
from client import REVISIONS, STATELESS, Client, result
from servers import Server

ORDERS = servers.HERE / "orders.yaml"
ROUNDS, CONNECTIONS = 5, 16

Rows = dict[str, float]


def in_turns(sides: Sequence[Callable[[], float]]) -> list[Sequence[float]]:
    """Each side's figures. The sides take turns, so a change in the machine's load falls on all alike."""
    _warm_up, *rounds = [[side() for side in sides] for _ in range(1 + ROUNDS)]
    return list(zip(*rounds))


def compare(name: str, ours: Sequence[float], other: Sequence[float], digits: int) -> float:
    ratios = [a / b for a, b in zip(ours, other)]
    low, ratio, high = (f"{pick:.{digits}f}" for pick in (min(ratios), median(ratios), max(ratios)))
    print(f"| {name} | {median(ours):.0f} | {median(other):.0f} | {ratio} | {low}–{high} |")
    return median(ratios)


def calls(program: Path, api: Server) -> Rows:
    print("| MCP revision | our reads a second | FastMCP's | ratio | range |\n|---|--:|--:|--:|--:|")
    ratios = []
    with servers.gateway(program, ORDERS, api) as gateway, servers.fastmcp(ORDERS, api) as fastmcp:
        for revision in REVISIONS:
            clients = [Client(server.port, revision) for server in (gateway, fastmcp)]
            ours, other = in_turns([partial(client.rate, "getOrder", CONNECTIONS, 2) for client in clients])
            ratios.append(compare(revision, ours, other, 1))
    return {"gateway_vs_fastmcp": min(ratios)}


class Start(NamedTuple):
    listening: float
    listed: float
    peak_mb: float
    tools: int
    list_mb: float


def first_list(starting: AbstractContextManager[Server]) -> Start:
    began = time.perf_counter()
    with starting as server:
        listening = time.perf_counter() - began
        body = Client(server.port, STATELESS).send("tools/list", {})
        listed, peak = time.perf_counter() - began, server.peak_bytes()
    page = result(body)
    assert page["tools"] and not page.get("nextCursor"), "the first page must be the whole list"
    return Start(listening, listed, peak / 1e6, len(page["tools"]), len(body) / 1e6)


def start(program: Path, api: Server, document: Path) -> Rows:
    """Each side starts once, as FastMCP takes about a minute."""
    ours, other = first_list(servers.gateway(program, document, api)), first_list(servers.fastmcp(document, api))
    assert ours.tools >= other.tools, "we must list no fewer tools"
    print(f"| {document.name} | s to listen | s to the list | peak MB | tools | the list, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, side in ("ours", ours), ("FastMCP", other):
        print("| {} | {:.2f} | {:.2f} | {:.0f} | {} | {:.1f} |".format(name, *side))
    return {
        "gateway_start_vs_fastmcp": ours.listed / other.listed,
        "gateway_memory_vs_fastmcp": ours.peak_mb / other.peak_mb,
    }


def syncs_a_second() -> float:
    with TemporaryFile(buffering=0) as file:
        began, syncs = time.perf_counter(), 0
        while (taken := time.perf_counter() - began) < 0.5:
            file.write(bytes(256))
            os.fsync(file)
            syncs += 1
    return syncs / taken


def writes(program: Path, api: Server) -> Rows:
    with (
        servers.postgres() as url,
        servers.gateway(program, ORDERS, api) as sqlite,
        servers.gateway(program, ORDERS, api, url) as postgres,
    ):
        stores = {"sqlite": Client(sqlite.port, STATELESS), "postgres": Client(postgres.port, STATELESS)}
        loads = [(store, connections) for store in stores for connections in (1, CONNECTIONS)]
        sides = [partial(stores[store].rate, "payOrder", connections, 1) for store, connections in loads]
        syncs, *rates = in_turns([syncs_a_second, *sides])
    print("| store, connections | writes a second | bare syncs a second | ratio | range |\n|---|--:|--:|--:|--:|")
    rows = {}
    for (store, connections), rate in zip(loads, rates):
        rows[f"gateway_writes_{store}_{connections}"] = compare(f"{store}, {connections}", rate, syncs, 2)
    return rows


def main() -> None:
    parser = ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("toolcall", type=Path, help="a release build of the program")
    parser.add_argument("document", type=Path, help="a large OpenAPI document in YAML, to start with")
    parser.add_argument("--only", choices=["calls", "start", "writes"])
    arguments = parser.parse_args()
    program, document = arguments.toolcall.resolve(strict=True), arguments.document.resolve(strict=True)

    parts: dict[str, Callable[[Path, Server], Rows]]
    parts = {"calls": calls, "start": partial(start, document=document), "writes": writes}
    rows: Rows = {}
    with servers.upstream() as api:
        for name in [arguments.only] if arguments.only else parts:
            rows |= parts[name](program, api)
            print()
    for name, value in rows.items():
        print(f"{name} {value:.3f}")


main()
