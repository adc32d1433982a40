apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dnssource-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi} # the smallest that most providers sell
