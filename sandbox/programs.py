"""Finds Java, Kafka's jars and redis-server: on PATH, or else fetched once into the cache."""

import asyncio
import fcntl
import hashlib
import logging
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path

from needrate.common.errors import NeedrateError

log = logging.getLogger(__name__)

_OLDEST_JAVA = 17
_JAVA_PACKAGES = ("openjdk=17", "maven=3.9")
_SYSTEM_TRUST_STORES = (Path("/etc/ssl/certs/java/cacerts"), Path("/etc/pki/java/cacerts"))


@cache
def redis_server() -> Path:
    found = shutil.which("redis-server")
    return Path(found) if found else from_conda_forge("redis-server=8") / "bin/redis-server"


@cache
def java_home() -> Path:
    if found := shutil.which("java"):
        command = [found, "-XshowSettings:properties", "-version"]
        shown = subprocess.run(command, capture_output=True, text=True, check=False).stderr
        properties = dict(re.findall(r"(java\.[\w.]+) = (.*)", shown))
        if float(properties.get("java.specification.version", 0)) >= _OLDEST_JAVA:
            return Path(properties["java.home"])
    return from_conda_forge(*_JAVA_PACKAGES) / "lib/jvm"


@cache
def kafka_jars() -> Path:
    pom = files("needrate.sandbox").joinpath("pom.xml").read_bytes()

    def resolve(folder: Path) -> None:
        (folder / "pom.xml").write_bytes(pom)
        run_maven(folder, "Apache Kafka", "dependency:copy-dependencies")

    return once(f"kafka-{hashlib.sha256(pom).hexdigest()[:12]}", resolve)


def run_maven(folder: Path, what: str, *arguments: str) -> None:
    maven = shutil.which("mvn") or from_conda_forge(*_JAVA_PACKAGES) / "bin/mvn"
    log.info("Fetching %s with Maven, this once", what)
    done = subprocess.run(
        [maven, "--batch-mode", "--quiet", *arguments, "-DoutputDirectory=."],
        cwd=folder,
        env={**os.environ, "JAVA_HOME": str(java_home()), "MAVEN_OPTS": _maven_options()},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise NeedrateError(
            f"Maven could not fetch {what}; check the network. Behind a proxy that inspects TLS,"
            " set MAVEN_OPTS=-Djavax.net.ssl.trustStore=FILE to a store that trusts it.\n"
            + (done.stdout + done.stderr)[:1000]
        )


def _maven_options() -> str:
    """conda-forge's Java has its own trust store, which knows no proxy. The user's options win."""
    stores = [
        f"-Djavax.net.ssl.trustStore={path}" for path in _SYSTEM_TRUST_STORES if path.exists()
    ]
    return " ".join([*stores[:1], os.environ.get("MAVEN_OPTS", "")])


def from_conda_forge(*packages: str) -> Path:
    async def fetch(prefix: Path) -> None:
        import rattler

        log.info("Fetching %s from conda-forge, this once", " and ".join(packages))
        downloads = prefix.parent / "downloads"
        try:
            records = await rattler.solve(
                ["conda-forge"],
                packages,
                gateway=rattler.Gateway(cache_dir=downloads / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)
        except Exception as error:  # rattler's errors share no base class.
            raise NeedrateError(
                f"can't fetch {' and '.join(packages)} from conda-forge ({error}); check the"
                " network, or install them yourself and put them on PATH"
            ) from None

    return once("+".join(packages).replace("=", "-"), lambda prefix: asyncio.run(fetch(prefix)))


def once(name: str, fill: Callable[[Path], None]) -> Path:
    """A folder in the cache that is filled once, however many processes ask or are interrupted."""
    folder = _cache() / name
    with locked_in_cache(f"{name}.lock"):
        if not (folder / "complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            (folder / "complete").touch()
    return folder


def locked_in_cache(name: str) -> BinaryIO:
    """A file that no other process gets until it is closed."""
    try:
        _cache().mkdir(parents=True, exist_ok=True)
        (path := _cache() / name).touch()
        file = path.open("r+b")
    except OSError as error:
        raise NeedrateError(
            f"can't write in {_cache()}: {error.strerror}; set XDG_CACHE_HOME to a writable folder"
        ) from None
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def _cache() -> Path:
    return user_cache_path("needrate") / "sandbox"
