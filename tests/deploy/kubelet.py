"""Runs a Deployment's pod as local processes, with its arguments, its variables and its ServiceAccount's token.

Each port of the pod becomes one on loopback, so containers find each other only if the manifest wires them rightly.
"""

import base64
import re
from collections import defaultdict
from contextlib import ExitStack

from tests.deploy.holding import ADMISSION, route
from tests.lab import net
from tests.lab.external_dns import WEBHOOK_SERVER_PORT, WebhookServer, flag_of, run_once
from tests.lab.net import HOST, free_port
from tests.lab.process import Process, scratch
from tests.lab.product import COMMAND, run
from tests.lab.tools import tool
from tests.lab.variables import expand, variables

# The programs' own defaults, spelled out so that they can be moved too.
DNSSOURCE_DEFAULTS = ("--webhook-listen=127.0.0.1:8888", "--metrics-listen=0.0.0.0:8080", "--dns-listen=127.0.0.1:1053")
EXTERNAL_DNS_DEFAULTS = {
    "EXTERNAL_DNS_WEBHOOK_PROVIDER_URL": "http://localhost:8888",
    "EXTERNAL_DNS_METRICS_ADDRESS": ":7979",
}
# A third party's webhook provider, played by external-dns. Like most, it has its health check on 8080.
THIRD_PARTY_IMAGE = "registry.invalid/webhook-provider:1"
THIRD_PARTY_ENTRYPOINT = ("--webhook-server", "--metrics-address=:8080")
# The lab alone says where a provider's calls go, so that no manifest can send them to a real one.
DESTINATION_FLAGS = ("--provider", "--pihole-server", "--rfc2136-host", "--rfc2136-port")
DESTINATION_VARIABLES = re.compile(r"AWS_.*|CLOUDFLARE_BASE_URL|(HTTPS?|ALL)_PROXY", re.IGNORECASE)
LOCAL_ADDRESS = re.compile(r"(^|=|//)(|localhost|127\.0\.0\.1|0\.0\.0\.0):(\d+)$")
SERVICE_NAME = re.compile(r"([-\w]+)\.([-\w]+)\.svc")


class Pod(ExitStack):
    """`edits` are the user's replacements in arguments and variables.

    A provider's container updates `primary`, `aws` or `api`, whichever provider its arguments name. `resolver`
    plays the system's; without one, dnssource finds no name servers.
    """

    def __init__(self, kube, deployment, *, edits=None, primary=None, aws=None, api=None, resolver=None):
        super().__init__()
        self._resolver = {"DNSSOURCE_RESOLVER": resolver} if resolver else {}
        self._kube, self._edits, self._provider = kube, edits or {}, {"rfc2136": primary, "aws": aws, "api": api}
        self._spec = deployment["spec"]["template"]["spec"]
        self._labels = deployment["spec"]["template"]["metadata"]["labels"]
        self.namespace = deployment["metadata"]["namespace"]
        account = self._spec["serviceAccountName"]
        self.user = f"system:serviceaccount:{self.namespace}:{account}"
        self._kubeconfig = kube.kubeconfig("pod", token=kube.service_account_token(account, self.namespace))
        self._volumes = {volume["name"]: self._volume(volume) for volume in self._spec.get("volumes") or ()}
        self._shared_memory = scratch("shm")
        fixed = {WEBHOOK_SERVER_PORT: WEBHOOK_SERVER_PORT} if any(self._provider.values()) else {}
        self._ports = defaultdict(free_port, fixed)
        self._public = set()  # the ports that the manifest opens to more than loopback
        self.processes = {}

    def start(self, *, syncing=True, without=""):
        """Without `syncing`, external-dns's container runs only when `sync` is called. `without` skips a container."""
        route(self._kube, {ADMISSION: self._ports[9443]})
        containers = [*self._spec.get("initContainers", ()), *self._spec["containers"]]
        # A kubelet would restart an external-dns that came too early.
        for container in sorted(containers, key=lambda container: container["name"] == "external-dns"):
            if container["name"] == without or (container["name"] == "external-dns" and not syncing):
                continue
            self.processes[container["name"]] = process = self._process(container)
            self.enter_context(process)
            process.ready = lambda container=container: self._probes_pass(container)
            process.wait_until_ready()
        return self

    def sync(self, *, check=True):
        """Runs external-dns's container for one sync. A failure raises, unless `check` is false."""
        [container] = [each for each in self._spec["containers"] if each["name"] == "external-dns"]
        return run_once(self._process(container | {"args": [*container["args"], "--once"]}), check=check)

    def port(self, number):
        """Where a port that others can reach has gone."""
        if number not in self._public:
            raise RuntimeError(f"nothing listens for others on the pod's port {number}")
        return self._ports[number]

    def forwarded(self, number):
        """As with kubectl port-forward, which also reaches loopback."""
        return f"http://{HOST}:{self._ports[number]}"

    def is_ready(self):
        """Whether dnssource's container passes its readiness probe."""
        [container] = [each for each in self._spec["initContainers"] if each["name"] == "dnssource"]
        return self._probes_pass({key: value for key, value in container.items() if key != "startupProbe"})

    def faults(self, number):
        """What `status --check` prints for that port, if it fails."""
        done = run("status", "--check", "--url", self.forwarded(number))
        return done.stdout + done.stderr if done.returncode else ""

    def dig(self, name, protocol="UDP"):
        """Through port 53 of the DNS Service."""
        [service] = [s for s in self._kube.items("service", self.namespace) if s["spec"]["type"] == "LoadBalancer"]
        [target] = [p["targetPort"] for p in service["spec"]["ports"] if (p["port"], p["protocol"]) == (53, protocol)]
        return net.dig(self.port(target), name, tcp=protocol == "TCP")

    def _process(self, container):
        env = variables(self._kube, container, self.namespace)
        args = [expand(arg, env) for arg in container.get("args") or ()]
        if container["image"] == THIRD_PARTY_IMAGE:
            args = [*THIRD_PARTY_ENTRYPOINT, *args]
        if "--webhook-server" in args:
            return self._provider_process(container, args, env)
        if container["name"] == "external-dns":
            named = [arg for arg in args if arg.startswith("--provider=")]
            assert (named or [f"--provider={env.get('EXTERNAL_DNS_PROVIDER')}"]) == ["--provider=webhook"]
            command, env = [tool("external-dns")], EXTERNAL_DNS_DEFAULTS | env
        else:
            given = {arg.partition("=")[0] for arg in args}
            command, args = COMMAND, [*args, *(d for d in DNSSOURCE_DEFAULTS if d.partition("=")[0] not in given)]
        command = [*command, *(self._localise(arg, container) for arg in args), f"--kubeconfig={self._kubeconfig}"]
        env = {key: self._localise(value, container) for key, value in env.items()}
        return Process(container["name"], *command, env=self._resolver | env)

    def _provider_process(self, container, args, env):
        assert any(self._provider.values()), "the provider's container needs `primary`, `aws` or `api`"
        flags = [arg for arg in args if arg.partition("=")[0] not in ("--webhook-server", *DESTINATION_FLAGS)]
        env = {
            key: self._localise(value, container)
            for key, value in env.items()
            if not DESTINATION_VARIABLES.fullmatch(key) and flag_of(key) not in DESTINATION_FLAGS
        }
        return WebhookServer(*(self._localise(flag, container) for flag in flags), env=env, **self._provider)

    def _localise(self, text, container):
        if match := SERVICE_NAME.search(text):  # as the cluster's DNS has it, where this is the only pod
            spec = self._kube.get("service", *match.groups())["spec"]
            assert spec["clusterIP"] == "None"
            assert spec["selector"].items() <= self._labels.items()
            text = text.replace(match[0], HOST)
        if match := LOCAL_ADDRESS.search(text):
            if match[2] in ("", "0.0.0.0"):
                self._public.add(int(match[3]))
            text = f"{text[: match.end(1)]}{HOST}:{self._ports[int(match[3])]}"
        for old, new in self._edits.items():
            text = text.replace(old, new)
        for mount in container.get("volumeMounts") or ():
            if mount["mountPath"] + "/" in text:
                return text.replace(mount["mountPath"], str(self._volumes[mount["name"]]))
        if "/dev/shm/" in text:
            return text.replace("/dev/shm", str(self._shared_memory))
        assert not re.search(r"(^|=)/", text), f"{text} is on no volume"
        return text

    def _volume(self, volume):
        folder = scratch("volume")
        if "secret" in volume:
            secrets = {item["metadata"]["name"]: item["data"] for item in self._kube.items("secret", self.namespace)}
            wanted = volume["secret"]["secretName"]
            for name, data in (
                secrets.get(wanted, {}) if volume["secret"].get("optional") else secrets[wanted]
            ).items():
                (folder / name).write_bytes(base64.b64decode(data))
        return folder

    def _probes_pass(self, container):
        named = {port["name"]: port["containerPort"] for port in container.get("ports", ())}
        # A kubelet starts the next container once the startup probe passes, whether or not this one is ready.
        kinds = ["startupProbe" if "startupProbe" in container else "readinessProbe", "livenessProbe"]
        probes = [container[kind]["httpGet"] for kind in kinds if kind in container]
        if unknown := {get["port"] for get in probes if isinstance(get["port"], str)} - named.keys():
            raise RuntimeError(f"a probe of {container['name']} names a port that it does not declare: {unknown}")
        urls = [f"http://{HOST}:{self.port(named.get(get['port'], get['port']))}{get['path']}" for get in probes]
        return urls and all(net.http("GET", url).status == 200 for url in urls)
