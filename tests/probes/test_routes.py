"""Whose fault "network is unreachable" is, as the kernel reports it in two network namespaces of the test's own."""

import subprocess
import sys

import pytest

from tests.lab.tools import tool

# The outer namespace is a router that has no route onwards. The inner one is ours, and has one route through it.
ROUTER = """
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding
ip link add name router type veth peer name ours
exec 3</proc/self/ns/net
exec unshare --net sh -ec "$0" "$@"
"""
OURS = """
in_router() { nsenter --net=/proc/self/fd/3 "$@"; }
in_router ip link set ours netns $$
in_router ip address add 192.0.2.1/24 dev router
in_router ip address add 2001:db8::1/64 dev router nodad
in_router ip link set router up
ip address add 192.0.2.2/24 dev ours
ip address add 2001:db8::2/64 dev ours nodad
ip link set ours up
ip link set lo up
ip route add 198.51.100.0/24 via 192.0.2.1
ip route add 2001:db8:1::/64 via 2001:db8::1
exec "$0" "$@"
"""
PROBER = """
import sys, uvloop
from dnssource.model.probe import Check, Probe
from dnssource.probes.attempt import attempt
from dnssource.probes.dialer import Dialer
for address in sys.argv[1:]:
    print(*uvloop.run(attempt(Probe(Check("tcp", 80), address), 30, Dialer(0))), sep=": ")
"""
WITHDRAWN, UNROUTED = ("198.51.100.1", "2001:db8:1::1"), ("203.0.113.1", "2001:db8:2::1")


@pytest.fixture(scope="module")
def outcomes():
    tool("ip"), tool("nsenter")
    addresses = *WITHDRAWN, *UNROUTED
    command = [tool("unshare"), "--map-root-user", "--net", "sh", "-ec", ROUTER, OURS, sys.executable, "-c", PROBER]
    printed = subprocess.run([*command, *addresses], stdout=subprocess.PIPE, text=True, check=True).stdout
    return dict(zip(addresses, printed.splitlines(), strict=True))


@pytest.mark.parametrize("address", WITHDRAWN)
def test_a_route_that_a_router_has_lost_fails_the_probe(outcomes, address):
    assert outcomes[address] == "failed: network is unreachable"


@pytest.mark.parametrize("address", UNROUTED)
def test_a_route_that_we_lack_ourselves_marks_nobody(outcomes, address):
    assert outcomes[address] == "skipped: network is unreachable"
