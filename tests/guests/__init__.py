"""The chart on real nodes. `make test-cluster` runs every scenario; `make test` and CI run none.

Three qemu guests run containerd, kubelet and kube-proxy, with Traefik as a DaemonSet. The control plane, BIND, CoreDNS
and the clients are processes beside them, in a network namespace that has no way out. Pods are routed, and nothing
masquerades their traffic. dnssource's image is built from the Dockerfile, and installed with the README's command.

It needs Debian and root, but no registry, and uses KVM only where that works. Disks and images are kept in the tools'
cache, under guests/. However the lab ends, its processes and its network end with it.

A boot takes minutes, so keep a lab up while you work. Each `run` loads the checkout as it is then.

    python -m tests.guests up                       in one terminal, until it is interrupted
    python -m tests.guests run -k reboot            pytest's arguments. With no lab up, it boots one for the run
    python -m tests.guests exec kubectl get nodes   any command, in the lab's network

    Module     Offers
    scenarios  the tests, which get a Scene
    scene      Scene: a settled cluster, traffic, a drain that ends in the node's loss
    traffic    clients that cache for the TTL and never retry
    workload   the names, and the pods behind them
    recipes    docs/health.md's, read from that page
    release    Release: helm install, upgrade and uninstall
    cluster    Cluster: the API, kubectl, and `until`
    guest      Guest: a shell, and ways to hang, unplug or kill a node
    booting, disks, images, network, files/   what `up` is made of

A scenario asserts order and counts of failed requests, never seconds, and checks that its fault really happened.
Emulated guests need about two cores to themselves: on a busier machine, probes time out and healthy nodes are withheld.
"""
