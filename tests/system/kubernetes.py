"""A Kubernetes control plane and the Dask operator, on a host of the test's own."""

import contextlib
import json
import subprocess
import sys
from dataclasses import asdict
from importlib.resources import files
from types import SimpleNamespace

from tests.cluster.harness import processes, wait_until
from tests.support import ROOT
from tests.system.network import ip, network

NAMESPACE, CPUS = "lab", 4
DEFINITIONS = "operator/deployment/helm/dask-kubernetes-operator/crds"


def _write_credentials(folder, address):
    """`admin` may do anything. `researcher` gets only the shipped role."""
    request = (
        f"req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:{address}"
    )
    command = ["openssl", *request.split(), "-keyout", "key.pem", "-out", "cert.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    tokens = "dummy-admin,admin,1,system:masters\ndummy-researcher,researcher,2\n"
    (folder / "tokens.csv").write_text(tokens)
    server = {"server": f"https://{address}:6443", "certificate-authority": f"{folder}/cert.pem"}
    for user in ("admin", "researcher"):
        context = {"cluster": "test", "user": user, "namespace": NAMESPACE}
        config = {"apiVersion": "v1", "kind": "Config", "current-context": "test"}
        config["clusters"] = [{"name": "test", "cluster": server}]
        config["users"] = [{"name": user, "user": {"token": f"dummy-{user}"}}]
        config["contexts"] = [{"name": "test", "context": context}]
        (folder / user).write_text(json.dumps(config))


@contextlib.contextmanager
def kubernetes(folder, image):
    with network(10) as (control, laptop, *pods), processes() as start:
        for host in pods:
            host.add_default_route()
            ip("-n", laptop.namespace, "route", "add", "prohibit", host.address)
        _write_credentials(folder, control.address)
        (folder / "hosts").write_text("127.0.0.1 localhost\n")
        admin = {"KUBECONFIG": folder / "admin", "PYTHONPATH": ROOT, "no_proxy": "*"}

        def serve(*command):
            with_names = ["sh", "-c", 'mount --bind hosts /etc/hosts && exec "$@"', "sh"]
            return start(*control.enter, *with_names, *command, env=admin, cwd=folder)

        def kubectl(*arguments, check=True, **options):
            where = [f"--kubeconfig={folder}/admin", f"--cache-dir={folder}/cache"]
            command = [*control.enter, "kubectl", *where, *map(str, arguments)]
            done = subprocess.run(command, capture_output=True, text=True, **options)
            assert not (check and done.returncode), done.stderr
            return done.stdout

        serve("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        flags = f"""
            --etcd-servers=http://127.0.0.1:2379 --service-cluster-ip-range=10.96.0.0/24
            --bind-address={control.address} --advertise-address={control.address}
            --tls-cert-file=cert.pem --tls-private-key-file=key.pem --token-auth-file=tokens.csv
            --service-account-key-file=key.pem --service-account-signing-key-file=key.pem
            --service-account-issuer=test --authorization-mode=RBAC"""
        server = serve("kube-apiserver", *flags.split())
        server.until(lambda: kubectl("get", "--raw=/readyz", check=False), "the API server")
        kubectl("create", "-f", files("dask_kubernetes") / DEFINITIONS)
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        kubectl("create", "namespace", NAMESPACE)
        kubectl("apply", "-f", ROOT / "cluster/kubernetes-role.yaml")
        kubectl("create", "rolebinding", "dospa", "--role=dospa-driver", "--user=researcher")

        alone = ["--kubeconfig=admin", "--leader-elect=false", "--secure-port=0"]
        controllers = "deployment,replicaset,garbagecollector,serviceaccount,resourcequota"
        serve("kube-controller-manager", *alone, f"--controllers={controllers}")
        serve("kube-scheduler", *alone)
        node = {"address": control.address, "cpus": CPUS, "folder": str(folder)}
        node |= {"image": asdict(image), "hosts": list(map(asdict, pods))}
        (folder / "node.json").write_text(json.dumps(node))
        kubelet = serve(sys.executable, "-m", "tests.system.kubelet", "node.json")
        module = ["-m", "dask_kubernetes.operator.controller", "--all-namespaces", "--standalone"]
        operator = serve(sys.executable, "-m", "kopf", "run", *module)
        kubelet.until_it_says("The node is ready")
        operator.until_it_says("Initial authentication has finished")
        wait_until(lambda: kubectl("get", "serviceaccount", "-o", "name"), "the namespace")

        def on_laptop(*command, **env):
            env |= {"KUBECONFIG": folder / "researcher", "no_proxy": "*"}
            return start(*laptop.enter, *command, env=env)

        yield SimpleNamespace(kubectl=kubectl, on_laptop=on_laptop, folder=folder)
