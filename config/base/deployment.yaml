apiVersion: apps/v1
kind: Deployment
metadata:
  name: dnssource
spec:
  replicas: 1
  strategy:
    type: Recreate # the state file has one user, and so has a ReadWriteOnce volume
  selector:
    matchLabels:
      app.kubernetes.io/component: dnssource
  template:
    metadata:
      labels:
        app.kubernetes.io/component: dnssource
    spec:
      serviceAccountName: dnssource
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # Our own node can be the one that dies, and the default is to stay on it for 300 s.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
      containers:
        - name: dnssource
          image: registry.invalid/dnssource:0.2.0 # a placeholder: build and push your own
          args:
            - serve
            - --metrics-listen=:8080 # with no host, IPv6 too
            - --dns-listen=:1053
          env: # the Lease's ConfigMap keeps what the next pod must know, such as deleted nodes' addresses
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: LEASE_NAME, value: dnssource-lease} # follows its Role's name; see references.yaml
            - {name: DNSSOURCE_LEASE, value: $(POD_NAMESPACE)/$(LEASE_NAME)}
            - {name: DNSSOURCE_LEASE_ROLE, value: $(LEASE_NAME)}
          envFrom:
            - configMapRef: {name: dnssource}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: dns, containerPort: 1053, protocol: UDP}
            - {name: dns-tcp, containerPort: 1053, protocol: TCP}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6 # a restart costs more than a slow minute
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
            periodSeconds: 2 # a pod that has moved is soon back in the Service
          resources:
            requests: {cpu: 50m, memory: 128Mi} # 256Mi for 5,000 nodes
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/dnssource}
            - {name: admission-tls, mountPath: /etc/dnssource-admission, readOnly: true}
      volumes: # both are empty until a component replaces them. An emptyDir would stop drains
        - name: state
          downwardAPI: {} # see ../components/persistent-state
        - name: admission-tls
          downwardAPI: {} # see ../components/hold-drains
