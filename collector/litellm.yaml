# LiteLLM's proxy posts its payloads to the agent. In LiteLLM's configuration:
#
#   litellm_settings:
#     callbacks: [generic_api]
#     turn_off_message_logging: true
#
# and in its environment: GENERIC_LOGGER_ENDPOINT=http://127.0.0.1:9821/v1/requests
# If the agent has a token:  GENERIC_LOGGER_HEADERS="Authorization=Bearer $INFERSLO_TOKEN"
#
# LiteLLM drops a batch that it cannot deliver, so requests go uncounted while the agent is down.

service: litellm
push:
  format: litellm
  fields:
    model: model_group  # The name that clients ask for. Remove this to see each deployment's.
    # tenant: metadata.user_api_key_team_alias
objectives:
  - name: availability
    kind: availability
    target: 99.9%
    group_by: [model]
  - name: first-token
    kind: latency
    target: 95%
    limits: {ttft: 800ms}
    match: {stream: true}  # Other calls have no first token.
    group_by: [model]
