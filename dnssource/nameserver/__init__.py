"""An authoritative DNS server."""
