service: fixture
timezone: Europe/Berlin
objectives:
  - {name: availability, kind: availability, target: 99.9%, window: month}
  - {name: latency, kind: latency, target: 95%, group_by: [route], match: {route: /*}, limits: {latency: 8s}}
maintenance: [{start: 2026-02-27T10:00, end: 2026-02-27T14:00}]
cost:
  prices: [{match: {model: hosted}, input_per_million: 2, output_per_million: 8}]
  hardware: [{name: gpu, match: {model: llama*}, usd_per_hour: 1}]
spend:
  - {name: dollars, limit: $20, period: month}
  - {name: tokens, limit: 5M tokens, period: week, group_by: [tenant]}
notifiers:
  - {kind: webhook, name: bot, url: "http://127.0.0.1:9/never-started", signing_secret: {file: secret}}
telemetry: {gpu: {enabled: false}, host: {enabled: false}}
