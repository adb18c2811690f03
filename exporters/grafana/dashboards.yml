apiVersion: 1
providers:
  - name: inferslo
    folder: inferslo
    type: file
    options: {path: /etc/grafana/dashboards}
