nameReference:
  - kind: PodTemplate
    fieldSpecs:
      - {kind: ConfigMap, path: data/DNSSOURCE_ANCHOR_TEMPLATE}
      - {kind: Role, path: rules/resourceNames}
varReference:
  - {kind: ValidatingAdmissionPolicy, path: spec/matchConditions/expression}
