"""What the repository ships, and the ways to install it on a lab cluster."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from tests.lab.process import environment, scratch
from tests.lab.tools import external_dns_chart, tool

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"
CHART = CONFIG / "chart"
AWS = {"image": {"repository": "registry.invalid/yours"}, "provider": {"name": "aws"}}  # our chart's least values
# Where the manual has the values for each backend, as arguments of `block`.
ROUTE_53 = "chart.md", "name: aws"
RFC2136 = "bind-knot.md", "backend: rfc2136"
SECONDARIES = "bind-knot.md", "secondaries: ["
EMBEDDED = "backends.md", "backend: embedded"
INSTALL = '--create-namespace -f my-values.yaml --set image.repository="$IMAGE"\n'  # finds that block in chart.md
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
# Each file of Helm values, after those that it builds on.
STACKS = {
    "embedded": ["values", "embedded"],
    "secondaries": ["values", "embedded", "secondaries"],
    "hold-drains-embedded": ["values", "embedded", "hold-drains-embedded"],
}
OVERLAYS = sorted(path.name for path in (CONFIG / "overlays").iterdir())


def run(*command, env=None, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment(env), **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def block(page, words):
    """The one code block of a page in docs/ that has these words."""
    blocks = re.findall(r"^```\w*\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    [found] = [text for text in blocks if words in text]
    return found


def shell(kube, script, cwd=ROOT, repository=None):
    """Runs commands from the manual. Without a repository's URL, the chart is the one that came with external-dns."""
    if repository:
        script = f"helm repo add external-dns {repository}\n{script}"
    else:
        script = re.sub(r"(?<!adopt )external-dns/external-dns", str(external_dns_chart()), script)
    folders = [str(Path(tool(name)).parent) for name in ("helm", "kubectl")]
    env = {
        "PATH": os.pathsep.join([*folders, *os.get_exec_path()]),
        "HOME": scratch("home"),
        "KUBECONFIG": kube.kubeconfig(),
        "IMAGE": "registry.invalid/yours",
    }
    return run("bash", "-ec", script, env=env, cwd=cwd)


def render(values, *flags):
    """`helm template` on our own chart."""
    command = [tool("helm"), "template", "dnssource", CHART, "-n", "dnssource", "-f", "-", *flags]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, env=environment())


def rendered(values):
    done = render(values)
    assert done.returncode == 0, done.stderr
    return {(found["kind"], found["metadata"]["name"]): found for found in yaml.safe_load_all(done.stdout) if found}


def containers(deployment):
    spec = deployment["spec"]["template"]["spec"]
    return {container["name"]: container for container in spec.get("initContainers", []) + spec["containers"]}


def external_dns_help():
    done = subprocess.run([tool("external-dns"), "--help"], capture_output=True, text=True, env=environment())
    return done.stdout + done.stderr


def helm_template(*files, flags=()):
    values = (f"--values={file}" for file in files)
    return run(tool("helm"), "template", "external-dns", external_dns_chart(), "-n", "external-dns", *values, *flags)


def values_files(stack):
    return [CONFIG / "helm" / f"{name}.yaml" for name in STACKS[stack]]


def install(kube, name, *helm_flags):
    """Applies an overlay or a stack of values in a restricted namespace, and returns the stored Deployment."""
    for namespace in ("dnssource", "my-team", "external-dns"):
        kube.namespace(namespace, RESTRICTED)
    if name in STACKS:
        manifests = helm_template(*values_files(name), flags=["--set=policy=sync", *helm_flags])
        kube.kubectl("apply", "-n", "external-dns", "-f", "-", input=manifests)
        kube.kubectl("apply", "-n", "external-dns", "-f", CONFIG / "base/service.yaml")
    else:
        kube.kubectl("apply", "-k", CONFIG / "overlays" / name)
    return deployment(kube)


def deployment(kube):
    [found] = kube.items("deployment")
    return found


def clean_copy():
    """The files of a fresh clone, as they are in the checkout now."""
    folder = scratch("clone")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    return folder


def pip(*args):
    return run(sys.executable, "-m", "pip", *args)
