# One of the two sites of `make demo-sites`.
apiVersion: v1
kind: Node
metadata:
  name: east-1
spec:
  unschedulable: false # east-1
status:
  addresses:
    - {type: ExternalIP, address: 192.0.2.1}
---
apiVersion: v1
kind: Node
metadata:
  name: east-2
spec:
  unschedulable: false # east-2
status:
  addresses:
    - {type: ExternalIP, address: 192.0.2.2}
---
# Both sites serve this name.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    external-dns.kubernetes.io/hostname: web.sites.example.org
    external-dns.kubernetes.io/ttl: 2s
spec:
  type: NodePort
---
# For this one, west is the backup.
apiVersion: v1
kind: Service
metadata:
  name: api
  annotations:
    external-dns.kubernetes.io/hostname: api.sites.example.org
    external-dns.kubernetes.io/ttl: 2s
    dnssource/priority: "0"
spec:
  type: NodePort
