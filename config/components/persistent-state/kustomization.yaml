# Keeps the state file when the pod is replaced. A volume that is attached to a dead node holds up the next pod,
# so read "The state file" in docs/deploying.md first.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - claim.yaml
configMapGenerator:
  - name: dnssource
    behavior: merge
    literals:
      - DNSSOURCE_STATE_FILE=/var/lib/dnssource/state.db
patches:
  - target: {kind: Deployment}
    patch: |
      - op: replace
        path: /spec/template/spec/volumes/0
        value: {name: state, persistentVolumeClaim: {claimName: dnssource-state}}
