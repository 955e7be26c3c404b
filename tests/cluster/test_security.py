"""A cluster that dospa starts admits no one else. tests/system has real Slurm and SSH."""

import contextlib
import datetime
import socket
import ssl
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import dask
import psutil
import pytest
from cryptography import x509
from distributed import Client

import dospa
from dospa.cluster.security import new_credentials
from tests.cluster.harness import LONG, run_command, wait_until
from tests.cluster.stranger import ports_of, ways_in


def own_ports():
    driver = psutil.Process()
    return ports_of(process.pid for process in (driver, *driver.children(recursive=True)))


@contextlib.contextmanager
def started(cluster=None):
    """The client of a cluster with one worker, and every port that its start has opened."""
    before = own_ports()
    with dospa.connect(cluster, useful_workers=1) as client:
        client.wait_for_workers(1)
        yield client, own_ports() - before


def test_the_local_cluster_turns_away_a_second_client():
    with started() as (client, ports):
        assert ways_in(ports) == [[]] * 3  # the scheduler, the nanny and the worker
        with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
            for protocol, security in [("tcp", None), ("tls", True)]:
                address = client.scheduler.address.replace("tls", protocol)
                with pytest.raises(OSError, match=r"Timed out|closed|certificate"):
                    Client(address, security=security, set_as_default=False)
        assert wait_until(lambda: ways_in(ports, client.security) == [["key"]] * 3, "answers", 30)
        assert client.submit(abs, -1).result() == 1
        assert client.scheduler.address in client._repr_html_()  # as a notebook shows it


def test_the_stranger_gets_into_an_open_cluster(threads):
    before = own_ports()
    with threads(1, 1):
        ports = own_ports() - before
        expected = [["http"], ["http"], ["tcp"], ["tcp"]]
        assert wait_until(lambda: ways_in(ports) == expected, "answers", 30)


@pytest.mark.slow
def test_a_dashboard_opens_one_port_on_loopback_and_lets_no_client_in(tmp_path):
    text = 'class = "distributed.LocalCluster"\nworkers = 1\noptions.dashboard_address = ":0"'
    (tmp_path / "local.toml").write_text(text)
    with started(tmp_path / "local.toml") as (client, ports):
        assert ways_in(ports) == [[], [], [], ["http"]]
        assert client.cluster.scheduler.http_server.address == "127.0.0.1"


@pytest.mark.slow
def test_every_socket_of_the_command_is_closed_to_others(start, tmp_path):
    arguments = ["--out", tmp_path / "run", "--data", "infimnist", "--workers", 1]
    driver = start(*run_command(tmp_path, *arguments, spec=LONG | {"examples": "1G"}), umask=0)
    driver.until((tmp_path / "run/run.json").exists, "the run's start")
    group = driver.group()
    assert ways_in(ports_of(process.pid for process in group)) == [[]] * 3
    assert not {s.laddr for process in group for s in process.net_connections("unix")} - {""}


def test_a_broken_connection_spares_the_others_in_the_driver_and_the_workers():
    """Only a recent OpenSSL shows the fault, so `.ci/other-versions` repeats this."""

    def read_after_anothers_failure(security):
        def connected():
            client = security.get_connection_args("client")["ssl_context"]
            server = security.get_listen_args("scheduler")["ssl_context"]
            here, there = socket.socketpair()
            with ThreadPoolExecutor() as threads:
                peer = threads.submit(client.wrap_socket, there)
                return server.wrap_socket(here, server_side=True), peer.result()

        (broken, dead), (sound, alive) = connected(), connected()
        with broken, sound, alive:
            dead.close()
            with pytest.raises(OSError):
                broken.send(b"x")
            sound.setblocking(False)
            with pytest.raises(ssl.SSLWantReadError):
                sound.recv(1)

    with started() as (client, _):
        read_after_anothers_failure(client.security)
        client.submit(read_after_anothers_failure, client.security).result()


def test_each_key_is_new_and_suits_a_machine_whose_clock_is_behind():
    first, second = new_credentials(), new_credentials()
    assert first["tls_worker_key"] != second["tls_worker_key"]
    certificate = x509.load_pem_x509_certificate(first["tls_ca_file"].encode())
    assert (datetime.datetime.now(datetime.UTC) - certificate.not_valid_before_utc).days > 1


@pytest.mark.slow
def test_a_queues_key_is_private_and_goes_with_a_killed_driver(start, tmp_path):
    pytest.importorskip("dask_jobqueue")
    options = 'cores = 1, memory = "1GB", interface = "lo", shared_temp_directory = "shared"'
    text = f'class = "dask_jobqueue.PBSCluster"\noptions = {{ {options} }}'
    (tmp_path / "queue.toml").write_text(text)
    script = (
        "import dospa, time\n"
        "with dospa.connect('queue.toml') as client:\n"
        "    print(client.cluster.job_script(), flush=True)\n"
        "    time.sleep(600)"
    )
    driver = start(sys.executable, "-c", script, cwd=tmp_path, umask=0)
    job = driver.until(lambda: driver.stdout, "the job's script")
    (key,) = tmp_path.glob("shared/*/key.pem")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (key.parent, key)] == [0o700, 0o600]
    assert f"--tls-key {key}" in job and key.read_text().splitlines()[1] not in job
    assert ways_in(ports_of([driver.pid])) == [[]]
    driver.kill()
    wait_until(lambda: not key.parent.exists(), "the key to go", 30)
