"""Each site, as this one hears it."""

from dnssource.model.clock import timestamp
from dnssource.report.sharing import Sharing
from dnssource.report.troubles import Trouble, Troubles
from dnssource.report.views import PeerView, SitesStatus


def sites_status(sharing: Sharing, troubles: Troubles) -> SitesStatus:
    site, served = sharing.site, sharing.names_served()
    peers = [
        PeerView(peer.name, str(peer.address), peer.contact, timestamp(peer.heard_at), peer.error, served[peer.name])
        for peer in site.peers
    ]
    failed_over, unoffered = troubles.names(Trouble.FAILED_OVER), troubles.names(Trouble.NOTHING_TO_OFFER)
    return SitesStatus(site.name, served[site.name], peers, failed_over, unoffered)
