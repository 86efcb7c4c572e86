# A debugger attaches when an operator asks. It enters the job's namespaces and control group.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../never]
components: [../components/privileged]
patches:
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: wavewatch-agent, namespace: wavewatch}
      spec:
        template:
          spec:
            terminationGracePeriodSeconds: 180  # a capture's deadline, and the debugger's time to detach
            containers:
              - name: agent
                env:
                  - {name: WAVEWATCH_CAPTURE, value: on-request}
                volumeMounts:
                  - {name: cgroups, mountPath: /sys/fs/cgroup}
            volumes:
              - {name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}
