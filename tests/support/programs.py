"""Programs that only the tests need. Each is fetched once, into the sandbox's cache."""

from needrate.sandbox.programs import from_conda_forge


def prometheus(program):
    return from_conda_forge("prometheus") / "bin" / program


def geckodriver():
    return from_conda_forge("geckodriver") / "bin/geckodriver"


def fetch_all():
    prometheus("promtool"), geckodriver()
