"""Apicurio, a Confluent-compatible Schema Registry, on loopback. The tests use it too."""

import tarfile
from pathlib import Path

from needrate.sandbox.ports import LOOPBACK
from needrate.sandbox.programs import java_home, once, run_maven
from needrate.sandbox.servers import Server

_VERSION = "2.6.13.Final"


def _fetch(folder: Path) -> None:
    artifact = f"-Dartifact=io.apicurio:apicurio-registry-app:{_VERSION}:tar.gz:all"
    run_maven(folder, "Apicurio", "dependency:copy", artifact)
    with tarfile.open(archive := next(folder.glob("*.tar.gz"))) as packed:
        packed.extractall(folder, filter="data")
    archive.unlink()


class Apicurio(Server):
    _ready_line = "Listening on"

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/apis/ccompat/v7"

    def command(self) -> list[str | Path]:
        jar = next(once(f"apicurio-{_VERSION}", _fetch).glob("*-runner.jar"))
        options = f"-Dquarkus.http.host={LOOPBACK}", f"-Dquarkus.http.port={self.port}"
        return [java_home() / "bin/java", "-Xmx384m", *options, "-jar", jar]
