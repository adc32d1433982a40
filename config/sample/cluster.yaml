# A small cluster to try dnssource on: `make demo`, or `dnssource records --manifests config/sample/cluster.yaml`.
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels:
    node-role.kubernetes.io/control-plane: ""
    topology.kubernetes.io/zone: east
spec:
  unschedulable: false # node-1
status:
  addresses:
    - {type: InternalIP, address: 10.0.0.1}
    - {type: ExternalIP, address: 192.0.2.1}
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Node
metadata:
  name: node-2
  labels:
    topology.kubernetes.io/zone: east
spec:
  unschedulable: false # node-2
status:
  addresses:
    - {type: InternalIP, address: 10.0.0.2}
    - {type: ExternalIP, address: 192.0.2.2}
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Node
metadata:
  name: node-3
  labels:
    topology.kubernetes.io/zone: west
spec:
  unschedulable: false # node-3
status:
  addresses:
    - {type: InternalIP, address: 10.0.0.3}
    - {type: ExternalIP, address: 192.0.2.3}
  conditions:
    - {type: Ready, status: "True"}
---
# This one has stopped reporting, so no name lists it.
apiVersion: v1
kind: Node
metadata:
  name: node-4
  labels:
    topology.kubernetes.io/zone: west
status:
  addresses:
    - {type: InternalIP, address: 10.0.0.4}
    - {type: ExternalIP, address: 192.0.2.4}
  conditions:
    - {type: Ready, status: Unknown}
---
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    external-dns.kubernetes.io/hostname: web.example.org
    external-dns.kubernetes.io/ttl: 10s
spec:
  type: NodePort
  ports:
    - {port: 80, nodePort: 30080}
---
# A balancer such as k3s's, whose status lists node addresses.
apiVersion: v1
kind: Service
metadata:
  name: shop
  annotations:
    external-dns.kubernetes.io/hostname: shop.example.org
    external-dns.kubernetes.io/ttl: 10s
spec:
  type: LoadBalancer
status:
  loadBalancer:
    ingress: [{ip: 192.0.2.2}, {ip: 192.0.2.3}, {ip: 192.0.2.4}]
---
apiVersion: v1
kind: Service
metadata:
  name: db
  annotations:
    external-dns.kubernetes.io/hostname: db.example.org
    external-dns.kubernetes.io/ttl: 10s
spec:
  clusterIP: None
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: db-1
  labels:
    kubernetes.io/service-name: db
addressType: IPv4
endpoints:
  - {addresses: [10.244.1.10], nodeName: node-1, hostname: db-0}
  - {addresses: [10.244.2.10], nodeName: node-2, hostname: db-1}
