"""A stand-in for the kubelet, the cluster's DNS and its service addresses. All else is real.

Each pod's command runs in dospa's image, on a host of its own. A service's name leads to its pod,
through a hosts file. Run as `python -m tests.system.kubelet SETTINGS.json`.
"""

import asyncio
import base64
import contextlib
import json
import os
import re
import signal
import ssl
import subprocess
import sys
from pathlib import Path

import aiohttp
import kr8s
from aiohttp import web
from kr8s.asyncio.objects import Node, Pod, Secret, Service

from tests.system.image import NAME, Image
from tests.system.network import Host

PORT = 10250


class Kubelet:
    def __init__(self, settings):
        self.settings, self.image = settings, Image(**settings["image"])
        self.folder, self.free = Path(settings["folder"]), [Host(**h) for h in settings["hosts"]]
        self.running = {}  # a host and a process, by the pod's name

    async def register(self):
        room = {"cpu": str(self.settings["cpus"]), "memory": "64Gi", "pods": "100"}
        status = {"capacity": room, "allocatable": room}
        status["conditions"] = [{"type": "Ready", "status": "True"}]
        status["addresses"] = [{"type": "InternalIP", "address": self.settings["address"]}]
        status["daemonEndpoints"] = {"kubeletEndpoint": {"Port": PORT}}
        node = await Node({"metadata": {"name": "node"}, "status": status})
        await node.create()
        await node.patch({"spec": {"taints": None}})

    async def start(self, pod, host):
        (container,), env = pod.raw["spec"]["containers"], {}
        for item in container.get("env", []):
            if source := item.get("valueFrom", {}).get("secretKeyRef"):
                secret = await Secret.get(source["name"], namespace=pod.namespace)
                env[item["name"]] = base64.b64decode(secret.raw["data"][source["key"]]).decode()
            else:
                env[item["name"]] = item["value"]
        arguments = [re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], a) for a in container["args"]]
        variables = [f"{name}={value}" for name, value in env.items()]
        command = self.image.command(host, *arguments, env=variables, hosts=self.folder / "hosts")
        with open(self.folder / f"{pod.name}.log", "ab") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        self.running[pod.name] = host, process

    async def is_ready(self, container, host):
        if not (probe := container.get("readinessProbe", {}).get("httpGet")):
            return True
        port = next(p["containerPort"] for p in container["ports"] if p["name"] == probe["port"])
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{host.address}:{port}{probe['path']}") as r:
                return r.ok
        return False

    async def end(self, pod):
        if pod.name in self.running:
            host, process = self.running.pop(pod.name)
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(process.wait, 10)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            self.free.append(host)
        await pod.delete(force=True)

    async def tend(self, pod):
        (container,) = pod.raw["spec"]["containers"]
        state = {"name": container["name"], "image": container["image"], "imageID": ""}
        if container["image"] != NAME:
            why = {"reason": "ImagePullBackOff", "message": f"no image {container['image']}"}
            status, state = {"phase": "Pending"}, state | {"state": {"waiting": why}}
        else:
            host, process = self.running.get(pod.name) or (self.free.pop(0), None)
            if process is None or process.poll() is not None:
                await self.start(pod, host)
            if await pod.ready():
                return
            ready = str(await self.is_ready(container, host))
            status = {"phase": "Running", "podIP": host.address}
            status["conditions"] = [
                {"type": t, "status": ready} for t in ("Ready", "ContainersReady")
            ]
            state |= {"state": {"running": {}}}
        status["containerStatuses"] = [state | {"ready": False, "restartCount": 0}]
        await pod.patch({"status": status}, subresource="status")

    async def name_services(self, pods):
        lines = ["127.0.0.1 localhost"]
        async for service in Service.list(namespace=kr8s.ALL):
            selector, name = service.spec.get("selector"), f"{service.name}.{service.namespace}"
            for pod in pods:
                if selector and selector.items() <= pod.labels.items() and pod.name in self.running:
                    address = self.running[pod.name][0].address
                    lines.append(f"{address} {name} {name}.svc.cluster.local")
        if (text := "\n".join(lines) + "\n") != (self.folder / "hosts").read_text():
            (self.folder / "hosts").write_text(text)

    async def forward(self, request):
        """Kubernetes's protocol: each message starts with its channel, 0 for data."""
        socket, port = web.WebSocketResponse(max_msg_size=0), int(request.query["port"])
        host = self.running[request.match_info["pod"]][0]
        reader, writer = await asyncio.open_connection(host.address, port)
        await socket.prepare(request)
        for channel in (b"\0", b"\1"):
            await socket.send_bytes(channel + port.to_bytes(2, "little"))

        async def answer():
            while data := await reader.read(2**15):  # as much as the real one sends at once
                await socket.send_bytes(b"\0" + data)
            await socket.close()

        answering = asyncio.create_task(answer())
        with contextlib.closing(writer):
            async for message in socket:
                writer.write(message.data[1:])
        answering.cancel()
        return socket

    async def run(self):
        app, tls = web.Application(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        app.router.add_get("/portForward/{namespace}/{pod}", self.forward)
        tls.load_cert_chain(self.folder / "cert.pem", self.folder / "key.pem")
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, self.settings["address"], PORT, ssl_context=tls).start()
        await self.register()
        print("The node is ready", file=sys.stderr, flush=True)
        while True:
            pods = [
                p async for p in Pod.list(namespace=kr8s.ALL, field_selector="spec.nodeName=node")
            ]
            for pod in pods:
                with contextlib.suppress(kr8s.NotFoundError):
                    await (self.end if "deletionTimestamp" in pod.metadata else self.tend)(pod)
            await self.name_services(pods)
            await asyncio.sleep(0.5)


if __name__ == "__main__":
    asyncio.run(Kubelet(json.loads(Path(sys.argv[1]).read_text())).run())
