apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tarry.name" . }}
  labels:
    {{- include "tarry.labels" . | nindent 4 }}
data:
  tarry.yaml: |
    {{- include "tarry.config" . | nindent 4 }}
