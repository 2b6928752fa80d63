from dataclasses import replace

import pytest
from selenium import webdriver

from needrate.sandbox.servers import RedisServer
from support.pipeline import Pipeline
from support.programs import geckodriver, installed

WIDTHS = {"desktop": 1280, "phone": 375}


def chromium(folder):
    """It can resolve no name but loopback's address."""
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = installed("chromium"), True
    for flag in (
        "headless",
        "no-sandbox",
        "no-proxy-server",
        "disable-background-networking",
        "disable-component-update",
        "disable-dev-shm-usage",
        "host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1",
        f"user-data-dir={folder}",
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(installed("chromedriver")))


def firefox(folder):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = installed("firefox-esr", "firefox"), True
    options.add_argument("-headless")
    options.set_preference("network.proxy.type", 0)
    options.set_preference("network.dns.disabled", True)
    return webdriver.Firefox(options, webdriver.FirefoxService(str(geckodriver())))


@pytest.fixture(scope="session", params=[chromium, firefox])
def program(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture(params=WIDTHS)
def browser(request, program):
    viewport = {"width": WIDTHS[request.param], "height": 900}
    program.browsing_context.set_viewport(context=program.current_window_handle, viewport=viewport)
    yield program
    program.get("about:blank")


@pytest.fixture
def own(servers, tmp_path):
    with (
        RedisServer(tmp_path / "redis") as redis,
        Pipeline(replace(servers, redis=redis.url), tmp_path, partitions=0) as pipeline,
    ):
        yield pipeline
