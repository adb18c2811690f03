# nginx, with $request_time added to the combined format:
#
#   log_format timed '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" $request_time';
#   access_log /var/log/nginx/inference.log timed;
#
# It logs no model, tokens or TTFT, and a stream that breaks after its headers shows as 200.

service: nginx
sources:
  - path: /var/log/nginx/inference.log*
    format: nginx
objectives:
  - name: availability
    kind: availability
    target: 99.9%
  - name: latency
    kind: latency
    target: 95%
    limits: {latency: 10s}
