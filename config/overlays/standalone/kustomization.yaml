# A DNS server for the names of Services, without external-dns.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dnssource
resources:
  - ../../base
patches:
  # With one container, the pod's readiness is dnssource's own.
  - target: {kind: Service}
    patch: |
      - {op: remove, path: /spec/publishNotReadyAddresses}
