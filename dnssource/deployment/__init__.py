"""What dnssource does for its own pods that a Deployment cannot: `replicas.py` and `anchors.py` each have a loop."""
