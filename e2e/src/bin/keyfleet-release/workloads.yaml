# What each cluster has before keyfleet delivers to it.
apiVersion: v1
kind: Namespace
metadata: {name: apps, labels: {team: apps}}
---
apiVersion: v1
kind: Namespace
metadata: {name: batch, labels: {team: apps}}
---
apiVersion: v1
kind: Secret
metadata: {name: shared, namespace: apps}
stringData: {theirs: untouched}
---
apiVersion: v1
kind: Secret
metadata: {name: adopted, namespace: apps}
stringData: {password: theirs}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app, namespace: apps}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      containers: [{name: app, image: app, envFrom: [{secretRef: {name: db}}]}]
