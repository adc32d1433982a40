apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
clusterDNS: [192.0.2.54]
clusterDomain: cluster.local
resolvConf: ""
imageGCHighThresholdPercent: 100 # no registry could bring an image back
# These spare an emulated processor.
cgroupDriver: cgroupfs
localStorageCapacityIsolation: false
