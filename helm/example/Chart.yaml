apiVersion: v2
name: example
description: A server that logs only to standard output, with inferslo as its sidecar
type: application
version: 0.1.0
dependencies:
  - {name: inferslo, version: ">=0.1.0", repository: "file://../inferslo"}
