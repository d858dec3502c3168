"""A real Slurm of a few nodes, on the loopback of a network namespace of its own."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from support.project import need, run, wait_for

CONFIGURATION = """
    ClusterName=test
    SlurmctldHost={host}(127.0.0.1)
    SlurmUser=root
    AuthType=auth/none
    CredType=cred/none
    CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
    ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none
    MpiDefault=none
    SelectType=select/cons_tres
    SelectTypeParameters=CR_CPU
    SlurmdParameters=config_overrides
    SchedulerParameters=batch_sched_delay=0,sched_interval=1
    ReturnToService=2
    KillWait=5
    StateSaveLocation={folder}/state
    SlurmdSpoolDir={spool}/%n
    SlurmctldPidFile={folder}/controller.pid
    SlurmdPidFile={folder}/%n.pid
    SlurmctldLogFile={folder}/controller.log
    SlurmdLogFile={folder}/%n.log
    {nodes}
    PartitionName=all Nodes=ALL Default=YES State=UP
"""
# Slurm looks up no address unless the machine has one besides 127.0.0.1.
START = """
    ip link set lo up
    ip addr add 127.0.0.2/8 dev lo
    slurmctld -D -c & daemons=$!
    for node; do slurmd -D -N $node & daemons+=" $!"; done
    touch slurm/started
    read -r _ || true
    scancel --user=root || true
    kill $daemons
    wait
"""


@contextmanager
def cluster_of(project, count):
    """Yields a function that runs a command on the login node."""
    need("slurmctld")
    if os.getuid():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Slurm's daemons need root")
    host, names = socket.gethostname().split(".")[0], [f"n{n + 1}" for n in range(count)]
    nodes = "\n    ".join(
        f"NodeName={name} NodeHostname={host} NodeAddr=127.0.0.1 Port={port} CPUs=4"
        for port, name in enumerate(names, 16821)
    )
    # Slurm makes sockets in its spool, and a socket's path can have only 107 bytes.
    spool = tempfile.TemporaryDirectory(prefix="spool-", dir="/tmp")
    folder = project.root / "slurm"
    text = CONFIGURATION.format(host=host, folder=folder, spool=spool.name, nodes=nodes)
    env = project.env | {"SLURM_CONF": str(project.write("slurm/slurm.conf", text))}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "stdin": subprocess.PIPE}
    argv = ["unshare", "-n", "bash", "-ec", START, "start", *names]
    with spool, subprocess.Popen(argv, cwd=project.root, env=env, **quiet) as cluster:

        def on_login_node(*argv):
            return run(
                "nsenter", f"--net=/proc/{cluster.pid}/ns/net", *argv, cwd=project.root, env=env
            )

        wait_for((project.root / "slurm/started").exists)
        wait_for(lambda: on_login_node("sinfo", "--noheader", "--format=%D %t") == f"{count} idle")
        yield on_login_node


def two_nodes(project):
    return cluster_of(project, 2)
