# Untested: no cluster runs in this project's CI.
#
# An application with a SQLite file, its primary agent as a sidecar, and a
# standby. Replace the two image names, and make the token first:
#
#   replagent token | kubectl create secret generic replagent --from-file=token=/dev/stdin
#
# The volumes must be block storage: SQLite's WAL does not work over NFS.
apiVersion: v1
kind: Service
metadata:
  name: app-primary
spec:
  selector: {app: app}
  # Standbys must reach the agent even while the application is not ready.
  publishNotReadyAddresses: true
  ports:
    - {name: replication, port: 7400}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app
spec:
  serviceName: app-primary
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      # Both containers run as one user, so that each can open the other's WAL files.
      securityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - name: app
          image: example/app
          volumeMounts:
            - {name: data, mountPath: /data}
        # It exits, and is restarted, until the application has created the database.
        # It has no readiness probe, which would take the application out of service too.
        - name: replagent
          image: example/replagent
          args: [run, --db=/data/app.db, "--listen=:7400", "--http=:7401", --token-file=/secret/token]
          livenessProbe:
            httpGet: {path: /livez, port: 7401}
            timeoutSeconds: 5
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: token, mountPath: /secret, readOnly: true}
      volumes:
        - name: token
          secret: {secretName: replagent, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app-standby
spec:
  serviceName: app-standby
  selector:
    matchLabels: {app: app-standby}
  template:
    metadata:
      labels: {app: app-standby}
    spec:
      securityContext: {runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532}
      containers:
        - name: replagent
          image: example/replagent
          args: [run, --db=/data/app.db, "--follow=wss://app-primary:7400", "--http=:7401", --token-file=/secret/token]
          livenessProbe:
            httpGet: {path: /livez, port: 7401}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: "/replica?lag=30s", port: 7401}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: token, mountPath: /secret, readOnly: true}
      volumes:
        - name: token
          secret: {secretName: replagent, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
