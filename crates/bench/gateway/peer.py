"""Serves an OpenAPI document with FastMCP's defaults.

usage: peer.py DOCUMENT BASE_URL PORT
"""

import sys
from pathlib import Path

import yaml
from fastmcp import FastMCP

path, base_url, port = sys.argv[1:]
document = yaml.load(Path(path).read_bytes(), Loader=yaml.CSafeLoader)
document["servers"] = [{"url": base_url}]
FastMCP.from_openapi(document).run(transport="http", port=int(port), show_banner=False)
