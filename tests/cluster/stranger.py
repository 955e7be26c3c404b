"""A second client, which lacks the key of a cluster that the test has started.

`python -m tests.cluster.stranger PID…` tries the ports of those processes, and prints the outcome.
"""

import asyncio
import contextlib
import http.client
import json
import ssl
import sys

import psutil
from distributed import Security
from distributed.core import rpc

from tests.support import ROOT
from tests.system.network import ip

# A driver that holds a profile's cluster open until Ctrl-C, and prints its key when all are in.
HOLD = """
import contextlib, sys, time, dospa
with dospa.connect(sys.argv[1], workers := int(sys.argv[2])) as client:
    client.wait_for_workers(workers)
    with contextlib.suppress(KeyboardInterrupt):
        print(client.security.tls_worker_key, flush=True)
        time.sleep(600)
"""


def ports_of(pids):
    ports = set()
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            sockets = psutil.Process(pid).net_connections()
            ports |= {own.laddr[:2] for own in sockets if own.status == psutil.CONN_LISTEN}
    return {("127.0.0.1" if host in ("0.0.0.0", "::") else host, port) for host, port in ports}


def trusting(security=None):
    """TLS that accepts any server, so that only the server can refuse."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if security:
        context = security.get_connection_args("client")["ssl_context"]
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


async def _answers_dask(host, port, context):
    address = f"{'tls' if context else 'tcp'}://{host}:{port}"
    with contextlib.suppress(OSError, ValueError):  # the latter if TLS is greeted in plain text
        async with rpc(address, timeout=1, connection_args={"ssl_context": context}) as server:
            return "type" in await asyncio.wait_for(server.identity(), 10)
    return False


def _answers_http(host, port):
    connection = http.client.HTTPConnection(host, port, timeout=10)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", "/health")
        return bool(connection.getresponse().status)
    return False


def ways_in(ports, security=None):
    """For each port, the kinds of request that it answers. The key is a new one if not given."""
    contexts = {"tcp": None, "tls": trusting(), "key": trusting(security or Security.temporary())}

    async def of_port(port):
        answers = await asyncio.gather(*(_answers_dask(*port, own) for own in contexts.values()))
        ways = [way for way, is_open in zip(contexts, answers, strict=True) if is_open]
        return ways or ["http"] * await asyncio.to_thread(_answers_http, *port)

    async def of_all():
        return await asyncio.gather(*map(of_port, ports))

    return sorted(asyncio.run(of_all()))


def pythons_on(host):
    processes = (psutil.Process(int(pid)) for pid in ip("netns", "pids", host.namespace).split())
    return [process for process in processes if process.name().startswith("python")]


def ways_in_on(host, start):
    """`ways_in` for every port that Python has opened on one of the test's own hosts."""
    pids = [process.pid for process in pythons_on(host)]
    return start(*host.enter, sys.executable, "-m", __name__, *pids, cwd=ROOT).result()


if __name__ == "__main__":
    print(json.dumps(ways_in(ports_of(map(int, sys.argv[1:])))))
