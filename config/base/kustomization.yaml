# dnssource with the embedded backend. Apply one of ../overlays, or your own on top of one (docs/deploying.md).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - deployment.yaml
  - service.yaml
configurations:
  - references.yaml
labels:
  - pairs:
      app.kubernetes.io/name: dnssource
    includeTemplates: true
configMapGenerator:
  - name: dnssource
    literals: # any setting; a change replaces the pod
      - DNSSOURCE_DOMAIN_FILTER=example.org
      - DNSSOURCE_NAMESERVER=ns.example.net
      - DNSSOURCE_STATE_FILE=/dev/shm/state.db # outlasts a container's restart, and ties the pod to no node
