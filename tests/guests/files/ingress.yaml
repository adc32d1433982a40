# Traefik on every node's own port 80, and a web server behind it.
apiVersion: v1
kind: Namespace
metadata: {name: ingress}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: traefik, namespace: ingress}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: traefik}
rules:
  - apiGroups: ["", discovery.k8s.io, networking.k8s.io]
    resources: [nodes, services, secrets, endpointslices, ingresses, ingressclasses]
    verbs: [get, list, watch]
  - {apiGroups: [networking.k8s.io], resources: [ingresses/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: traefik}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: traefik}
subjects: [{kind: ServiceAccount, name: traefik, namespace: ingress}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: traefik, namespace: ingress}
spec:
  selector: {matchLabels: {app: traefik}}
  template:
    metadata: {labels: {app: traefik}}
    spec:
      serviceAccountName: traefik
      hostNetwork: true
      terminationGracePeriodSeconds: 45
      containers:
        - name: traefik
          image: registry.invalid/traefik:3
          args:
            - --global.checknewversion=false
            - --entrypoints.web.address=:80
            - --ping
            - --providers.kubernetesingress.ingressendpoint.publishedservice=ingress/addresses
            - --providers.kubernetesingress.nativelbbydefault
          resources: {requests: {cpu: 300m}} # or a pod that starts beside it takes the whole processor
          readinessProbe:
            httpGet: {path: /ping, port: 8080}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 30} # past the TTL of 20 s, as the manual asks
---
apiVersion: v1
kind: Service
metadata: {name: traefik, namespace: ingress}
spec:
  selector: {app: traefik}
  ports: [{port: 80}]
---
# Traefik copies these addresses into each Ingress's status. kube-proxy takes over this port of them, so it is not 80.
apiVersion: v1
kind: Service
metadata: {name: addresses, namespace: ingress}
spec:
  externalIPs: [192.0.2.1, 192.0.2.2, 192.0.2.3]
  ports: [{port: 9}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: site, namespace: ingress}
spec:
  selector: {matchLabels: {app: site}}
  template:
    metadata: {labels: {app: site}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: registry.invalid/busybox:1
          args: [sh, -c, "echo ok >/index.html; echo ok >/healthz; exec /bin/busybox httpd -f -h /"]
          resources: {requests: {cpu: 100m}}
---
# Each Traefik uses its own node's web server, so a request fails only if DNS sent it to the wrong node.
apiVersion: v1
kind: Service
metadata: {name: site, namespace: ingress}
spec:
  selector: {app: site}
  internalTrafficPolicy: Local
  ports: [{port: 80}]
