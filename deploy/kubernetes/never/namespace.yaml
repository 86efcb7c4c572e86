apiVersion: v1
kind: Namespace
metadata:
  name: wavewatch
  labels:
    pod-security.kubernetes.io/enforce: privileged  # the only level that allows hostPID
