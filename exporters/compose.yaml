# The demo with Prometheus, Alertmanager and Grafana: `docker compose up`, then http://localhost:3000.
# For your own service, replace the demo's command with the one below it and mount your log.
name: inferslo

services:
  inferslo:
    build: ..
    depends_on:
      token: {condition: service_completed_successfully}
    environment:
      INFERSLO_TOKEN_FILE: /run/inferslo/token
      INFERSLO_READ_TOKEN_FILE: /run/inferslo/read-token
    command: [demo, --config, /etc/inferslo.yaml, --listen, "0.0.0.0:9821", --speed, "1"]
    # command: [run, /logs/requests.log, --config, /etc/inferslo.yaml, --listen, "0.0.0.0:9821"]
    volumes:
      - ./inferslo.yaml:/etc/inferslo.yaml:ro
      - state:/var/lib/inferslo
      - token:/run/inferslo:ro
      # - /var/log/app:/logs:ro
    ports: ["127.0.0.1:9821:9821"]

  # Makes the tokens once, and shows the one that only reads. To see the other:
  # docker compose exec inferslo cat /run/inferslo/token
  token:
    build: ..
    working_dir: /var/lib/inferslo
    entrypoint:
      - sh
      - -ec
      - |
        test -s token || python -c 'import secrets; print(secrets.token_hex())' > token
        test -s read-token || python -c 'import secrets; print(secrets.token_hex())' > read-token
        echo 'The status page, http://localhost:9821, takes any user name and this password:'
        cat read-token
    volumes:
      - token:/var/lib/inferslo

  rules:
    build: ..
    entrypoint: [sh, -c, "inferslo rules --config /etc/inferslo.yaml > /var/lib/inferslo/rules.yml"]
    volumes:
      - ./inferslo.yaml:/etc/inferslo.yaml:ro
      - rules:/var/lib/inferslo

  prometheus:
    image: prom/prometheus:v3.5.0
    depends_on:
      rules: {condition: service_completed_successfully}
      token: {condition: service_completed_successfully}
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=35d  # Longer than the longest window.
      - --enable-feature=exemplar-storage
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - rules:/etc/prometheus/rules:ro
      - token:/run/inferslo:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    depends_on:
      token: {condition: service_completed_successfully}
    volumes:
      - token:/run/inferslo:ro
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.1.0
    depends_on:
      token: {condition: service_completed_successfully}
    environment:
      # No login: the port is open to this machine only.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_INFERSLO_TOKEN__FILE: /run/inferslo/token  # The image reads the file into GF_INFERSLO_TOKEN.
    volumes:
      - token:/run/inferslo:ro
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/inferslo.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/inferslo.yml:ro
      - ./grafana/alerting.yml:/etc/grafana/provisioning/alerting/inferslo.yml:ro
      - ../dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  state:
  token:
  rules:
  prometheus:
