"""Runs two sites on copies of east.yaml and west.yaml, and shows their answers through a drain and a failover."""

import base64
import secrets
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import dns.exception
import dns.message
import dns.query

FOLDER = Path("build/demo-sites")
KEY = FOLDER / "dnssource.key"
ZONE = "sites.example.org"
NAMES = f"web.{ZONE}", f"api.{ZONE}"
DNSSOURCE = sys.executable, "-m", "dnssource"
PATIENCE = 120  # seconds for a step


class Site:
    def __init__(self, name: str, network: str, dns_port: int, http_port: int) -> None:
        self.name, self.dns_port, self.http_port = name, dns_port, http_port
        self.addresses = [f"{network}.1", f"{network}.2"]
        self.manifests, self.log = FOLDER / f"{name}.yaml", FOLDER / f"{name}.log"
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, peer: "Site") -> None:
        flags = [f"--site={self.name}", f"--peer={peer.name}=127.0.0.1:{peer.dns_port}", f"--tsig-key-file={KEY}"]
        flags += f"--manifests={self.manifests}", f"--domain-filter={ZONE}", f"--dns-listen=127.0.0.1:{self.dns_port}"
        flags += f"--webhook-listen=127.0.0.1:{self.http_port}", "--metrics-listen=127.0.0.1:0"
        flags.append("--startup-grace=0s")  # no external-dns will come
        with self.log.open("ab") as log:
            self.process = subprocess.Popen([*DNSSOURCE, "serve", *flags], stdout=log, stderr=log)

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def set_cordoned(self, cordoned: bool) -> None:
        sample = Path(__file__).with_name(self.manifests.name).read_text()
        draft = self.manifests.with_suffix(".draft")
        draft.write_text(sample.replace("unschedulable: false", "unschedulable: true") if cordoned else sample)
        draft.replace(self.manifests)

    def answers(self) -> list[list[str]]:
        """The addresses of each name, or nothing while it is starting."""
        if self.process and self.process.poll() is not None:
            sys.exit(f"{self.name} has ended:\n{self.log.read_text()}")
        with suppress(dns.exception.Timeout):
            questions = (dns.message.make_query(name, "A") for name in NAMES)
            replies = (dns.query.udp(question, "127.0.0.1", timeout=0.5, port=self.dns_port) for question in questions)
            return [sorted(record.address for rrset in reply.answer for record in rrset) for reply in replies]
        return []


def show(sites: list[Site], web: list[str], api: list[str]) -> None:
    """Waits until each of the sites gives those addresses, and prints its answers."""
    began = time.monotonic()
    while (answers := [site.answers() for site in sites]) != [[web, api]] * len(sites):
        if time.monotonic() > began + PATIENCE:
            sys.exit(f"The sites answer {answers}. Their logs are in {FOLDER}.")
        time.sleep(0.05)
    print(f"   After {time.monotonic() - began:.1f} s:")
    for site, of_site in zip(sites, answers, strict=True):
        for name, addresses in zip(NAMES, of_site, strict=True):
            print(f"   {site.name} answers {name}: {' '.join(addresses)}")


def play(east: Site, west: Site) -> None:
    both, everyone = [east, west], east.addresses + west.addresses
    print("\n1. Two sites start. east has 192.0.2.*, and west 198.51.100.*. For api, west is the backup.")
    east.start(peer=west)
    west.start(peer=east)
    show(both, everyone, east.addresses)

    print("\n2. A drain: both of east's nodes are cordoned.")
    east.set_cordoned(True)
    show(both, west.addresses, west.addresses)
    command = ["wait-drained", "east-1", "east-2", f"--url=http://127.0.0.1:{east.http_port}"]
    print(f"\n$ dnssource {' '.join(command)}")
    subprocess.run([*DNSSOURCE, *command], check=True)

    print("\n3. They are uncordoned.")
    east.set_cordoned(False)
    show(both, everyone, east.addresses)

    print("\n4. A failover: east is killed without notice.")
    east.kill()
    show([west], west.addresses, west.addresses)

    print("\n5. east returns.")
    east.start(peer=west)
    show(both, everyone, east.addresses)

    print(f"""
Both go on serving; Ctrl-C stops them. In another terminal, in this folder, cordon a node of east and ask west:

  sed -i.bak 's/false # east-1/true # east-1/' {east.manifests}
  dig @127.0.0.1 -p {west.dns_port} +short {NAMES[0]}

To see why, open http://127.0.0.1:{east.http_port}/ui or run:

  .venv/bin/dnssource explain {NAMES[0]} --url http://127.0.0.1:{east.http_port}
""")


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    secret = base64.b64encode(secrets.token_bytes(32)).decode()
    KEY.write_text(f'key "sites" {{ algorithm hmac-sha256; secret "{secret}"; }};\n')
    sites = Site("east", "192.0.2", 1054, 8891), Site("west", "198.51.100", 1055, 8892)
    for site in sites:
        site.set_cordoned(False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the sites end with the demo
    try:
        with suppress(KeyboardInterrupt):
            play(*sites)
            signal.pause()
    finally:
        for site in sites:
            site.kill()


if __name__ == "__main__":
    main()
