apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: wavewatch-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: wavewatch-agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wavewatch-agent
    spec:
      hostPID: true  # drivers name processes by the host's pids
      automountServiceAccountToken: false
      enableServiceLinks: false  # a Service named wavewatch would set WAVEWATCH_PORT
      tolerations:
        - operator: Exists  # a node that is tainted for a fault is the one to watch
      containers:
        - name: agent
          image: wavewatch-agent
          imagePullPolicy: IfNotPresent
          args: [agent]
          envFrom:
            - secretRef:
                name: wavewatch-agent  # WAVEWATCH_SERVER, WAVEWATCH_TOKEN and any other setting
          env:
            - name: WAVEWATCH_CAPTURE
              value: never
            - name: WAVEWATCH_NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests: {cpu: 10m, memory: 96Mi}  # no limit, which could end a capture halfway
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [DAC_READ_SEARCH, SYS_PTRACE]  # to read other users' processes in /proc
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined}  # the default profile hides processes under other profiles
          volumeMounts:
            - {name: state, mountPath: /var/lib/wavewatch-agent}
            - {name: tmp, mountPath: /tmp}
            - {name: users, mountPath: /etc/passwd, readOnly: true}
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
            - {name: containers, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - {name: state, hostPath: {path: /var/lib/wavewatch-agent, type: DirectoryOrCreate}}
        - {name: tmp, emptyDir: {}}
        - {name: users, hostPath: {path: /etc/passwd, type: File}}
        - {name: pods, hostPath: {path: /var/log/pods, type: Directory}}
        - {name: containers, hostPath: {path: /var/log/containers, type: Directory}}
