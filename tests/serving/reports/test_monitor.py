import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from grainsort import Client, Terms
from grainsort_training import simulate

expect.set_options(timeout=20_000)


@pytest.fixture
def monitor():
    """Starts a real monitor, and gives its process and port."""
    with ExitStack() as stack:

        def start(address, *options):
            command = [sys.executable, "-m", "grainsort", "monitor", "--server", address]
            process = subprocess.Popen([*command, "--port", "0", *options], stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process, int(process.stdout.readline().strip(b"/\r\n").rpartition(b":")[2])

        yield start


def ask(port, path, method="GET", **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()


def metrics(port):
    families = text_string_to_metric_families(ask(port, "/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    return {(s.name.removeprefix("grainsort_"), *s.labels.values()): s.value for s in samples}


def test_the_page_follows_a_live_service(serve, monitor, page, markup):
    server, asked = serve(), []
    process, port = monitor(server.address)
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"http://127.0.0.1:{port}/")
    title = page.locator("h1")
    expect(title).to_have_text("No lots yet")

    grains = simulate(60_000, 3, {"wheat": 0.99, "rye": 0.01}).features
    with Client(server.address) as client:
        client.open_lot(markup, terms=Terms(limit="certified"))
        client.classify(grains, markup)
        expect(title).to_have_text("Meets the limit")
        expect(page.locator("#grains")).to_have_text("60,000")
        expect(page.locator("#lot")).to_have_text(markup)
        expect(page.locator("img.plot")).to_be_visible()
        assert (page.locator("#hit").count(), page.title()) == (0, "grainsort monitor")
        found = metrics(port)
        assert found["lot_purity_ratio", "low"] == client.lot(markup).purity.low
        assert found["lot_grade", "meets"] == found["service_up",] == 1
        assert not any(markup in labels for labels in found)

        client.classify(grains * [1, 1, 0, 1, 1, 1], markup)
        expect(page.locator("header")).to_contain_text("thickness_mm is stuck")
        expect(page.locator("#purity")).not_to_contain_text("%")
        found = metrics(port)
        assert found["lot_alarms", "stuck"] == 1
        assert found["grains_per_second",] > 0
        assert ("lot_purity_ratio", "low") not in found

    server.process.kill()
    expect(title).to_have_text("The service is down")
    assert metrics(port) == {("service_up",): 0}
    server.process.wait()
    serve(listen=server.address)
    expect(page.locator("#grains")).to_have_text("120,000")

    process.terminate()
    expect(title).to_have_text("The monitor is down")
    assert all(url.startswith(page.url) for url in asked)


def test_the_monitor_only_reads_and_only_for_this_host(server, monitor, cli):
    _, port = monitor(server.address, "--lot", "not yet opened")
    assert ask(port, "/", Host=f"localhost:{port}")[0] == 200
    assert ask(port, "/", Host="example.org")[0] == 403
    assert ask(port, "/", "POST")[0] == 501
    assert ask(port, "/../pyproject.toml")[0] == 404
    second = cli("monitor", "--server", server.address, "--port", port)
    assert second.returncode == 2
    assert "--port" in second.stderr
