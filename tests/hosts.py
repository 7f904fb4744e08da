"""Test hosts: network namespaces on a bridge of their own, with no way out. Needs root."""

import contextlib
import ctypes
import os
import signal
import subprocess
import time
import uuid

from support import ROOT

CLONE_NEWNET = 0x40000000
LINK = "eth0"


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def address(index):
    return f"10.77.0.{index + 1}"


@contextlib.contextmanager
def hosts(count, megabits=None):
    """The namespaces' names. Each host sends at most `megabits` a second. Leaving ends what runs in them."""
    subprocess.run([ROOT / "scripts/install-packages", "iproute2"], check=True)
    switch = f"traincast-{uuid.uuid4().hex[:8]}"
    names = [f"{switch}-{index}" for index in range(count)]
    with contextlib.ExitStack() as stack:
        for name in [switch, *names]:
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            stack.callback(switch_off, name)
        ip(f"-n {switch} link add name switch up type bridge")
        for index, name in enumerate(names):
            ip(f"-n {switch} link add name p{index} up master switch type veth peer name {LINK} netns {name}")
            ip(f"-n {name} address add {address(index)}/24 dev {LINK}")
            ip(f"-n {name} link set dev {LINK} up")
            ip(f"-n {name} link set dev lo up")
            if megabits:
                limit = f"tbf rate {megabits}mbit burst 32k latency 100ms"
                ip(f"netns exec {name} tc qdisc add dev {LINK} root {limit}")
        yield names


def switch_off(name):
    """Kills what was started in one of our namespaces."""
    listed = subprocess.run(["ip", "netns", "pids", name], capture_output=True, text=True, check=True)
    for pid in listed.stdout.split():
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(pid), signal.SIGKILL)


def enter(name):
    """Moves this process to a host. With `ip netns exec`, PyTorch would have to be imported again."""
    with open(f"/run/netns/{name}") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), f"cannot enter {name}")
    os.environ["GLOO_SOCKET_IFNAME"] = LINK


def wait_until(condition, what, limit_s=300):
    deadline = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)
