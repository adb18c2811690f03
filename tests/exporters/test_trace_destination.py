import pytest

from inferslo.config.traces import Traces
from inferslo.errors import UsageError
from inferslo.exporters.traces.destination import Destination, find_destination

BASE, TRACES = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"
PROTOCOL, TRACES_PROTOCOL = "OTEL_EXPORTER_OTLP_PROTOCOL", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"


@pytest.mark.parametrize(
    ("settings", "environ", "url", "grpc"),
    [
        ({"endpoint": "http://a:4318/"}, {TRACES: "http://b"}, "http://a:4318/v1/traces", False),
        ({"endpoint": "https://a/otlp/spans"}, {}, "https://a/otlp/spans", False),
        ({"endpoint": "https://a"}, {PROTOCOL: "grpc"}, "https://a", True),
        ({"endpoint": "http://a:4317"}, {}, "http://a:4317", True),
        ({}, {TRACES: "grpc://a:9000"}, "grpc://a:9000", True),
        ({"protocol": "grpc"}, {BASE: "a:4317", PROTOCOL: "http/protobuf"}, "a:4317", True),
        ({}, {BASE: "http://a/otlp/", TRACES: " "}, "http://a/otlp/v1/traces", False),
        ({}, {BASE: "http://a", TRACES: "http://b"}, "http://b", False),
        ({}, {BASE: "http://a", PROTOCOL: "grpc", TRACES_PROTOCOL: "http/json"}, "http://a/v1/traces", False),
        ({}, {BASE: "http://a", "OTEL_TRACES_EXPORTER": "console, otlp"}, "http://a/v1/traces", False),
    ],
)
def test_the_file_comes_first_then_the_variables_for_traces_then_the_general_ones(
    settings, environ, url, grpc
):
    assert find_destination(Traces(**settings), environ) == Destination(url, grpc)


@pytest.mark.parametrize(
    "environ",
    [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_TRACES_SAMPLER": "always_off"}],
)
def test_the_standard_switches_turn_traces_off(environ):
    assert find_destination(Traces(endpoint="http://a"), environ) is None


def test_nothing_is_sent_unless_an_endpoint_is_named():
    assert find_destination(Traces(), {PROTOCOL: "grpc", "OTEL_TRACES_EXPORTER": "otlp"}) is None


@pytest.mark.parametrize(
    ("environ", "named"),
    [({BASE: "user:MARKER@a:4318"}, BASE), ({BASE: "http://a", PROTOCOL: "udp"}, PROTOCOL)],
)
def test_an_unusable_variable_is_named_and_not_quoted(environ, named):
    with pytest.raises(UsageError, match=named) as error:
        find_destination(Traces(), environ)
    assert "MARKER" not in str(error.value)


def test_the_address_in_messages_holds_no_credential():
    assert Destination("https://user:secret@a:443/v1/traces?key=secret", grpc=False).address == "a:443"
