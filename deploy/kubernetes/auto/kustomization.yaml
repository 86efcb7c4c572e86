# A debugger also attaches by itself, to a process that stands still. That takes no more rights.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../on-request]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: wavewatch-agent, namespace: wavewatch}
      spec:
        template:
          spec:
            containers:
              - name: agent
                env:
                  - {name: WAVEWATCH_CAPTURE, value: auto}
