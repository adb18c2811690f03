import pytest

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
