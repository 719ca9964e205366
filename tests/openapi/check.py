"""Makes functions of real OpenAPI documents, and has an independent validator judge the requests that they would send.

usage: check.py REPLAY_PROGRAM DOCUMENT... [--verbose]

Each function is called twice: with its required arguments, and with the optional ones too. No request is sent.
"""

import base64
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from werkzeug.test import EnvironBuilder
from werkzeug.wrappers import Request

import arguments
from judges import ORIGIN, judge_completeness, judge_deep_objects, judge_for

METHODS = {"get", "put", "post", "delete", "options", "head", "patch", "trace"}
COLUMNS = ["operations", "functions", "in every dialect", "requests", "accepted", "or read back"]
# For a column, the one that it is a share of, and the least that this share may be.
FLOORS = {
    "functions": ("operations", 0.99),
    "in every dialect": ("functions", 1.0),
    "accepted": ("requests", 0.70),
    "or read back": ("requests", 0.98),
}


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)


def stay_offline(event: str, _: object) -> None:
    if event in ("socket.getaddrinfo", "socket.connect"):
        raise PermissionError("a validator may not use the network")


def check(replay: str, path: Path) -> Report:
    sys.addaudithook(stay_offline)
    text = path.read_text(encoding="utf-8")
    document = json.loads(text) if path.suffix == ".json" else yaml.load(text, yaml.CSafeLoader)
    judge, report = judge_for(document), Report()
    report.counts["operations"] = sum(len(METHODS & item.keys()) for item in document["paths"].values())
    with subprocess.Popen([replay, "openapi", path], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as ours:
        assert ours.stdin and ours.stdout
        made = json.loads(ours.stdout.readline())
        report.faults += [f"skipped {reason}" for reason in made["skipped"]]
        for function in made["functions"]:
            report.counts.update({"functions": 1, "in every dialect": int(not function["complaints"])})
            report.faults += function["complaints"]
            report.sizes.append(function["bytes"])
            for with_optional in (False, True):
                report.counts["requests"] += 1
                label = f"{function['name']}, {'with optional' if with_optional else 'required only'}"
                given = arguments.make(function["parameters"], function["name"], with_optional)
                if given is None:
                    report.faults.append(f"{label}: no arguments were found that fit the schema")
                    continue
                print(json.dumps({"name": function["name"], "arguments": given}), file=ours.stdin, flush=True)
                sent, operation = json.loads(ours.stdout.readline()), (function["method"].lower(), function["path"])
                if loss := complaint_of(lambda: judge_completeness(as_request(sent), given)):
                    report.faults.append(f"{label}: {loss}")
                elif not (complaint := complaint_of(lambda: judge(*operation, as_request(sent)))):
                    report.counts.update(["accepted", "or read back"])
                elif not (
                    second := complaint_of(lambda: judge_deep_objects(document, *operation, as_request(sent), given))
                ):
                    report.counts["or read back"] += 1
                else:
                    report.faults.append(f"{label}: {complaint if second.startswith('NotImplemented') else second}")
    return report


def as_request(sent: dict[str, Any]) -> Request:
    if "refused" in sent:
        raise ValueError(f"we refused the call: {sent['refused']}")
    url, headers = urlsplit(sent["url"]), sent["headers"]
    body = base64.b64decode(sent["body"])
    builder = EnvironBuilder(url.path, ORIGIN, url.query, sent["method"], headers=headers, data=body)
    return Request(builder.get_environ() | {"CONTENT_TYPE": headers.get("content-type", "")})


def complaint_of(judging: Callable[[], None]) -> str | None:
    try:
        judging()
    except Exception as error:
        return first_cause(error)
    return None


def first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    details = getattr(error, "schema_errors", None) or [error]
    return f"{type(error).__name__}: {' '.join(str(next(iter(details))).split())[:300]}"


def main() -> None:
    replay, *names = (argument for argument in sys.argv[1:] if argument != "--verbose")
    paths = sorted(map(Path, names), key=lambda path: -path.stat().st_size)
    with ProcessPoolExecutor() as pool:
        reports = list(pool.map(partial(check, replay), paths))
    print("document", *COLUMNS, "largest definition", "all definitions", sep=" | ")
    for path, report in zip(paths, reports):
        print(
            path.name, *(report.counts[column] for column in COLUMNS), max(report.sizes), sum(report.sizes), sep=" | "
        )
    total = sum((report.counts for report in reports), Counter[str]())
    print("all", *(total[column] for column in COLUMNS), sep=" | ")
    for column, (whole, _) in FLOORS.items():
        print(f"{column}: {total[column] / total[whole]:.1%} of {whole}")
    short = [column for column, (whole, floor) in FLOORS.items() if total[column] < floor * total[whole]]
    if short or "--verbose" in sys.argv:
        print(*(f"{path.name}: {fault}" for path, report in zip(paths, reports) for fault in report.faults), sep="\n")
    if short:
        sys.exit(f"error: under the floor: {', '.join(short)}")


if __name__ == "__main__":
    main()
