# Port 53 for the embedded backend. It also fits ../helm, since external-dns's chart cannot make it.
apiVersion: v1
kind: Service
metadata:
  name: dnssource-dns
spec:
  type: LoadBalancer
  selector:
    app.kubernetes.io/component: dnssource
  # A pod is unready while any container is, and a failing external-dns must not take DNS down.
  publishNotReadyAddresses: true
  # The line above also keeps a dead node's pod listed. With Local, the balancer's health check drops that node.
  externalTrafficPolicy: Local
  ports: # by number: the chart has no value that names another port
    - {name: dns, port: 53, targetPort: 1053, protocol: UDP}
    - {name: dns-tcp, port: 53, targetPort: 1053, protocol: TCP}
