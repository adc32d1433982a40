"""The requests by which dnssource looks after its own pods. All are within the Lease's namespace."""
