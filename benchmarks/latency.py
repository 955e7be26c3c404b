"""A run from S3 with 30 ms added to each request. It needs SeaweedFS, as `weed` on the PATH."""

import asyncio
import contextlib
import json
import multiprocessing
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import fsspec

import dospa
from benchmarks.common import Line, past_startup

EXAMPLES, DELAY_SECONDS = 6_000_000, 0.03
HOST, KEY, SECRET = "127.0.0.1", "dummy-key", "dummy-secret"


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def _relay(port: int, server_port: int, delay: Any) -> None:
    """Pass connections on to the server. A request without a body arrives in one piece."""

    async def copy(source: Any, sink: Any, is_request: bool) -> None:
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while data := await source.read(2**22):
                await asyncio.sleep(delay.value * is_request)
                sink.write(data)
                await sink.drain()

    async def connect(requests: Any, to_client: Any) -> None:
        answers, to_server = await asyncio.open_connection(HOST, server_port, limit=2**22)
        await asyncio.gather(copy(requests, to_server, True), copy(answers, to_client, False))

    async def serve() -> None:
        await (await asyncio.start_server(connect, HOST, port)).serve_forever()

    asyncio.run(serve())


@contextlib.contextmanager
def _server(folder: Path, delay: Any) -> Iterator[None]:
    """A private S3 server on loopback, behind the relay, with the environment pointing at it."""
    user = {"name": "lab", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": _free_port() for part in parts for kind in ("", ".grpc")}
    command = f"weed server -dir=. -ip={HOST} -ip.bind={HOST} -master.telemetry=false -s3"
    command += " -s3.config=s3.json -s3.port.iceberg=0 -master.volumeSizeLimitMB=512 -volume.max=30"
    command += " -filer.localSocket=filer.sock -s3.localSocket=s3.sock"
    flags = [f"-{name}={port}" for name, port in ports.items()]
    port, quiet = _free_port(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    env = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "no_proxy": "*"}
    env |= {"AWS_ENDPOINT_URL": f"http://{HOST}:{port}", "AWS_EC2_METADATA_DISABLED": "true"}
    env |= {"AWS_DEFAULT_REGION": "us-east-1", "AWS_CONFIG_FILE": os.devnull}
    relay = multiprocessing.Process(target=_relay, args=(port, ports["s3.port"], delay))
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(command.split() + flags, cwd=folder, **quiet))
        stack.callback(server.kill)
        relay.start()
        stack.callback(relay.kill)
        stack.enter_context(mock.patch.dict(os.environ, env))
        for _ in range(120):
            with contextlib.suppress(OSError), socket.create_connection((HOST, ports["s3.port"])):
                break
            time.sleep(0.5)
        fsspec.filesystem("s3").mkdir("lab")
        yield


def measure(scratch: Path) -> Iterator[Line]:
    (folder := scratch / "s3").mkdir()
    delay = multiprocessing.Value("d", 0.0)
    with _server(folder, delay):
        keys = {"data": dospa.generate("s3://lab/digits.zarr", EXAMPLES), "learners": "dos-8"}
        os.sync()
        for name, pairs in (("A `dos-8` run of 6M", None), ("The same for pair 4-9 alone", "4-9")):
            times = {0.0: 0.0, DELAY_SECONDS: 0.0}
            for delay.value in (0.0, DELAY_SECONDS, DELAY_SECONDS, 0.0):
                times[delay.value] += past_startup(scratch, pairs=pairs, **keys).seconds / 2
            text = f"{name} from S3 with 30 ms added to each request, against none"
            yield Line(text, times[DELAY_SECONDS], times[0.0], "s")
