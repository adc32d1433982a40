# Holds the drains of nodes that run only DaemonSets. Goes with ../hold-drains. See docs/draining.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - anchor.yaml
  - rbac.yaml
  - policy.yaml
configMapGenerator:
  - name: dnssource
    behavior: merge
    literals:
      - DNSSOURCE_ANCHOR_TEMPLATE=dnssource-anchor # follows the PodTemplate's name; see references.yaml
# Only vars see the namespace and the name suffix that a later overlay sets.
vars:
  - name: ANCHOR_ACCOUNT
    objref: {apiVersion: v1, kind: ServiceAccount, name: dnssource}
  - name: ANCHOR_NAMESPACE
    objref: {apiVersion: apps/v1, kind: DaemonSet, name: dnssource-anchor}
    fieldref: {fieldPath: metadata.namespace}
configurations:
  - references.yaml
