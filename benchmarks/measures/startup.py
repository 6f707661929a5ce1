"""What a client pays before its first call."""

import json
import re
import subprocess
import time
from statistics import median

from benchmarks.clients import StdioClient, memory_mb
from benchmarks.figures import Figure, at_least, at_most, ratio_at_most
from benchmarks.stand_in import stand_in


def measure(bench):
    kinds = ((bench.ours, False), (bench.ours, True), (bench.peer, True))
    with stand_in() as api:
        rounds = [[start(bench, each, api) for each in (bench.ours, bench.peer)] for _ in range(bench.size(15, 2))]
        idle = [[idle_memory(bench, *each, api) for each in kinds] for _ in range(bench.size(3, 1))]
        heavy = heavy_imports(bench, api, "--version") | heavy_imports(bench, api, "--help")
    (seconds, listings), (peer_seconds, peer_listings) = (zip(*runs, strict=True) for runs in zip(*rounds, strict=True))
    keyless, loaded, peer_memory = map(median, zip(*idle, strict=True))
    tools = listings[0]["tools"]
    yield Figure(
        name="Spawn to first `tools/list`",
        unit="s",
        ours=median(seconds),
        peer=median(peer_seconds),
        target=ratio_at_most(0.75),
    )
    yield Figure(name="Idle memory, with no key", unit="MB", ours=keyless, peer=peer_memory, target=ratio_at_most(0.95))
    yield Figure(name="Idle memory, with a key", unit="MB", ours=loaded, peer=peer_memory, target=ratio_at_most(1.5))
    yield Figure(
        name="`tools/list` plus instructions",
        unit="bytes",
        ours=size(listings[0]),
        peer=size(peer_listings[0]),
        target=at_most(12_000),
    )
    yield Figure(name="Tools listed", ours=len(tools), peer=len(peer_listings[0]["tools"]), target=at_least(11))
    yield Figure(name="Parameters described nowhere", ours=len(undescribed(tools)), target=at_most(0))
    yield Figure(name="SDKs loaded by `--version` and `--help`", ours=len(heavy), target=at_most(0))


def start(bench, program, api):
    started = time.perf_counter()
    with bench.connect(program, api) as client:
        tools = client.request("tools/list", {})["tools"]
        return time.perf_counter() - started, {"tools": tools, "instructions": client.instructions}


def idle_memory(bench, program, has_key, api):
    home = bench.folder()
    env = program.environment(home, api) | ({} if has_key else {"GEMINI_API_KEY": ""})
    with StdioClient(program.command("stdio"), env, home) as client:
        client.request("tools/list", {})
        time.sleep(3)
        return memory_mb(client.process.pid)


def size(listing):
    return len(json.dumps(listing, separators=(",", ":"), ensure_ascii=False).encode())


def undescribed(tools):
    parameters = [item for tool in tools for item in tool["inputSchema"].get("properties", {}).items()]
    return {name for name, _ in parameters} - {name for name, schema in parameters if schema.get("description")}


def heavy_imports(bench, api, flag):
    env = bench.ours.environment(bench.folder(), api) | {"PYTHONPROFILEIMPORTTIME": "1"}
    imports = subprocess.run(bench.ours.command(flag), env=env, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"\| +([\w.]+)$", imports, re.MULTILINE))
    assert "gembridge" in loaded, "The import profile is missing."
    return loaded & {"mcp", "google.genai"}
