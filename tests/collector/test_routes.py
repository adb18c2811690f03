import pytest

from inferslo.instrument.routes import to_route
from tests.support.decoding import read_one


@pytest.mark.parametrize(
    "url",
    [
        "HTTPS://me:secret@host/v1/chat",
        "POST HTTPS://me:secret@host/v1/chat HTTP/1.1",
        "me:secret@host/v1/chat",
        "//me:secret@host/v1/chat",
        "/v1/chat;jsessionid=secret",
    ],
)
def test_a_credential_in_a_url_does_not_reach_the_route(url):
    assert read_one({"status": "ok", "url": url}).route == "/v1/chat"


@pytest.mark.parametrize("route", ["/models/gemini@2:predict", "chat; long", "team:chat"])
def test_other_punctuation_stays(route):
    assert read_one({"status": "ok", "route": route}).route == route


@pytest.mark.parametrize(
    ("path", "route"),
    [
        ("/v1/users/ada.l+x@mail.example.com/chat", "/v1/users/{email}/chat"),
        ("/lookup/ada%40example.org", "/lookup/{email}"),
        ("/v1/inbox/ada@example.org:summarize", "/v1/inbox/{email}:summarize"),
        ("/v1/chats/kahzmwanbte/messages", "/v1/chats/{id}/messages"),
        ("/api/users/ada/chat", "/api/users/{id}/chat"),
        ("/api/orgs/acme/projects/search/runs", "/api/orgs/{id}/projects/{id}/runs"),
        ("/conversations/brave-purple-otter", "/conversations/{id}"),
        ("/sessions/s41x7/ask", "/sessions/{id}/ask"),
        ("/blog/hello-world/summary", "/blog/{id}/summary"),
        ("/ask/how-do-i-reset-my-password", "/ask/{id}"),
        ("/s/dQw4w9WgXcQ", "/s/{id}"),
        ("/v1/reply/V1StGXR8_Z5jdHi6B-myT:cancel", "/v1/reply/{id}:cancel"),
    ],
)
def test_slugs_and_addresses_become_placeholders(path, route):
    assert to_route(path) == to_route(route) == route


@pytest.mark.parametrize(
    "route",
    [
        "/v1/chat/completions",
        "/v1/audio/transcriptions",
        "/v1/threads/runs",
        "/v2/models/my-fine-tuned-bert-for-the-shop/infer",
        "/v2/models/Qwen2.5-7B/versions/v1/generate_stream",
        "/models/meta-llama/Llama-3.1-8B-Instruct",
        "/openai/deployments/gpt-4o-mini-2024-07-18/chat/completions",
        "/model/anthropic.claude-3-5-sonnet-20240620-v1:0/invoke-with-response-stream",
        "/v1/publishers/anthropic/models/claude-3-5-sonnet@20240620:streamRawPredict",
        "/v1beta/models/gemini-2.5-pro:streamGenerateContent",
        "/ai/run/@cf/meta/llama-3.1-8b-instruct",
        "/predictions/resnet-18-v2",
        "/serve/llama-3-1-8b-instruct/v1/chat/completions",
        "/serve/Qwen2-72B-A14B/v1/completions",
        "/inference.GRPCInferenceService/ModelStreamInfer",
        "/api/convert-speech-to-text",
        "/documents/extract-text",
        "/documents/transcripts",
        "/documents/batchprocess",
        "/tasks/text-to-image",
        "/users/me/chat",
        "/chats/{chat_id}/messages",
    ],
)
def test_a_real_route_keeps_its_name(route):
    assert to_route(route) == route
