# Envoy AI Gateway. Set llmRequestCosts on the route, and add these keys to the JSON access log's
# start_time, method, x-envoy-origin-path, response_code, response_flags, duration and bytes_sent:
#
#   gen_ai.request.model: "%REQ(X-AI-EG-MODEL)%"
#   gen_ai.usage.input_tokens: "%DYNAMIC_METADATA(io.envoy.ai_gateway:llm_input_token)%"
#   gen_ai.usage.output_tokens: "%DYNAMIC_METADATA(io.envoy.ai_gateway:llm_output_token)%"
#   token_latency_ttft: "%DYNAMIC_METADATA(io.envoy.ai_gateway:token_latency_ttft)%"
#
# llm_input_token and llm_output_token are the metadataKey names in llmRequestCosts.

service: envoy-ai-gateway
sources:
  - path: /var/log/pods/envoy-gateway-system_*/envoy/*.log*
    format: envoy-ai-gateway
objectives:
  - name: availability
    kind: availability
    target: 99.9%
    group_by: [model]
  - name: latency
    kind: latency
    target: 95%
    limits: {latency: 10s}
  - name: first-token
    kind: latency
    target: 95%
    limits: {ttft: 800ms}
    group_by: [model]
