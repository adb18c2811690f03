# LiteLLM's proxy posts its payloads to the agent. In LiteLLM's configuration:
#
#   litellm_settings:
#     callbacks: [inferslo]
#     turn_off_message_logging: true
#   callback_settings:
#     inferslo:
#       callback_type: generic_api
#       endpoint: http://127.0.0.1:9821/v1/requests
#       headers: {}  # If the agent has a token: {Authorization: os.environ/NAME}, with NAME="Bearer TOKEN"
#       max_retries: 7  # Without retries, LiteLLM drops what it sends while the agent restarts.
#       retry_delay: 1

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
