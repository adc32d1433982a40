from tests.lab.nameservers import key_file
from tests.lab.net import HOST, free_port
from tests.serve.stage import ZONE


def among_sites(peer_port=None):
    """The flags of a site "a" whose peer is "b". Without a port, that peer is silent."""
    return ZONE, "--site=a", f"--peer=b={HOST}:{peer_port or free_port()}", f"--tsig-key-file={key_file()}"
