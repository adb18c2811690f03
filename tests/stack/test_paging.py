"""From a failing line in a file to a webhook, through real Prometheus and Alertmanager."""

import time

import httpx

from tests.exporters.notifiers.conftest import scene  # noqa: F401
from tests.support.agent import running_agent
from tests.support.processes import eventually, free_port
from tests.support.prometheus import alertmanager, prometheus, promtool, webhook
from tests.support.traffic import lines

# A one-minute tier, so that enough good requests end the page at once.
CONFIG = "objectives: [{name: up, kind: availability, target: 90%, alerts: [{long: 1h, short: 1m, burn: 5}]}]"


def delivered(bodies, status):
    return [alert for body in bodies for alert in body["alerts"] if alert["status"] == status]


def test_a_page_is_delivered_once_across_a_kill_and_then_resolved(tmp_path):
    log, config, port = tmp_path / "requests.log", tmp_path / "inferslo.yaml", free_port()
    config.write_text(CONFIG)
    with (
        webhook() as (hook, bodies),
        alertmanager(tmp_path, hook) as manager,
        prometheus(tmp_path, [f"http://127.0.0.1:{port}"]) as server,
        log.open("a", buffering=1) as writer,
    ):
        arguments = (log, "--config", config, "--alertmanager", manager)
        with running_agent(tmp_path, *arguments, port=port) as agent:
            writer.write(lines(10, time.time()) + lines(90, time.time(), status=503))
            (page,) = eventually(lambda: delivered(bodies, "firing"), "the page")
            assert page["labels"].items() >= {"alertname": "InfersloBurn", "severity": "page"}.items()
            assert "90 of 100" in page["annotations"]["summary"]
            assert agent.http.get(page["annotations"]["runbook_url"]).is_success
            eventually(lambda: server.value("inferslo_budget_remaining_ratio") == -8, "the scraped budget")
            agent.process.kill()

        writer.write(lines(50, time.time(), status=503))
        with running_agent(tmp_path, *arguments, port=port) as agent:
            eventually(
                lambda: agent.metrics().sum("inferslo_notifications_total", result="sent"), "a renewal"
            )
            eventually(lambda: server.value("sum(inferslo_requests_total)") == 150, "the scraped count")
            assert delivered(bodies, "resolved") == []

            writer.write(lines(5000, time.time()))
            (resolved,) = eventually(lambda: delivered(bodies, "resolved"), "the resolution")
            assert resolved["startsAt"] == page["startsAt"]
            assert len(delivered(bodies, "firing")) == 1
            promtool("check", "metrics", input=agent.metrics().text)


def test_with_no_configuration_a_page_waits_for_an_alertmanager_that_starts_late(tmp_path):
    log, port = tmp_path / "requests.log", free_port()
    with (
        webhook() as (hook, bodies),
        running_agent(tmp_path, log, "--alertmanager", f"http://127.0.0.1:{port}") as agent,
    ):
        log.write_text(lines(200, time.time() - 60, 60, status=500))
        eventually(
            lambda: agent.metrics().sum("inferslo_notifications_total", result="failed"), "a failed attempt"
        )
        with alertmanager(tmp_path, hook, port):
            (page,) = eventually(lambda: delivered(bodies, "firing"), "the page")
    assert (page["labels"]["objective"], page["labels"]["severity"]) == ("availability", "page")


def test_a_page_that_came_and_went_during_an_outage_reaches_the_receiver_behind_it(scene, tmp_path):  # noqa: F811
    port = free_port()
    config = f"alerting: {{no_data: {{severity: off}}, alertmanager: 'http://127.0.0.1:{port}'}}\nadvice: off"
    scene.run(config=config)
    scene.fire("/over")
    scene.deliver(5)
    scene.clear(after=1800)
    scene.fire("/open")
    scene.run(config=config)
    with webhook() as (hook, bodies):
        route = {"receiver": "nobody", "group_wait": "1s"}
        route["routes"] = [{"matchers": ['severity="page"'], "receiver": "pager"}]
        receivers = [{"name": "nobody"}, {"name": "pager", "webhook_configs": [{"url": hook}]}]
        with alertmanager(tmp_path, {"route": route, "receivers": receivers}, port) as url:

            def open_until():
                held = httpx.get(f"{url}/api/v2/alerts", params={"filter": 'route="/open"'}).json()
                return held[0]["endsAt"]

            scene.deliver(1)
            pages = {
                one["labels"]["route"]: one
                for one in eventually(lambda: delivered(bodies, "firing"), "pages")
            }
            first = open_until()
            scene.deliver(30)
            assert open_until() > first
    assert {route: one["labels"].get("missed") for route, one in pages.items()} == {
        "/over": "true",
        "/open": None,
    }
    assert "ended after 30" in pages["/over"]["annotations"]["summary"]
