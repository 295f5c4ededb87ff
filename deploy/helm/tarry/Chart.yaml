apiVersion: v2
name: tarry
description: A sidecar that lets a stock Apache Pulsar cluster hold millions of delayed messages
type: application
version: 0.1.0
appVersion: 0.1.0
