# For clusters with NVIDIA's GPU Operator, which makes this runtime class and this label.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: wavewatch-agent, namespace: wavewatch}
      spec:
        template:
          spec:
            runtimeClassName: nvidia
            nodeSelector: {nvidia.com/gpu.present: "true"}
