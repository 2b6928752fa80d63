"""Logins and TLS, against a Kafka and a Redis that insist on them."""

import pytest

from support import paper
from support.pipeline import ids, run
from support.secured import LOGIN, SECRET, TRUST

pytestmark = pytest.mark.xdist_group("security")


def assert_scores(pipeline, env):
    pipeline.send(10)
    worker = pipeline.start(env=env)
    assert sorted(ids(pipeline.drained())) == list(range(10))
    assert SECRET not in worker.output()


def assert_refused(done, words):
    assert done.returncode == 1
    assert words in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
    assert "hush" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("listener", "settings"),
    [
        ("LOGIN", LOGIN),
        ("LOGIN", LOGIN | {"MECHANISM": "scram-sha-256"}),
        ("SECURELOGIN", LOGIN | TRUST | {"MECHANISM": "SCRAM-SHA-512"}),
        ("TLS", TRUST),
        (
            "MUTUAL",
            TRUST
            | {"CERT_FILE": "client.pem", "KEY_FILE": "client.locked", "KEY_PASSWORD": SECRET},
        ),
    ],
)
def test_a_worker_scores_through_each_kind_of_kafka_listener(
    pipeline, kafka_env, listener, settings
):
    assert_scores(pipeline, kafka_env(listener, settings))


@pytest.mark.parametrize(
    ("command", "listener", "settings", "words"),
    [
        ("serve", "LOGIN", LOGIN | {"PASSWORD": "hush"}, "refused the login"),
        ("tail", "LOGIN", LOGIN | {"PASSWORD": "hush", "MECHANISM": "SCRAM-SHA-256"}, "the login"),
        ("serve", "TLS", {"CA_FILE": "other-ca.pem"}, "certificate that can't be trusted"),
        ("tail", "TLS", {}, "NEEDRATE_KAFKA_TLS"),
        ("tail", "LOGIN", {}, "_USERNAME"),
        ("tail", "MUTUAL", TRUST, "_CERT_FILE"),
        (
            "tail",
            "MUTUAL",
            TRUST | {"CERT_FILE": "stranger.pem", "KEY_FILE": "stranger.key"},
            "_CERT_FILE",
        ),
        (
            "serve",
            "MUTUAL",
            {"CERT_FILE": "client.pem", "KEY_FILE": "client.locked", "KEY_PASSWORD": "hush"},
            "_KEY_PASSWORD",
        ),
        ("serve", "LOGIN", {"PASSWORD": SECRET}, "set both"),
    ],
)
def test_wrong_kafka_credentials_are_one_clear_error(
    pipeline, kafka_env, command, listener, settings, words
):
    arguments = [command, pipeline.name] if command == "serve" else [command]
    assert_refused(run(*arguments, env=pipeline.env | kafka_env(listener, settings)), words)


def test_a_worker_scores_as_a_read_only_redis_user_over_mutual_tls(pipeline, redis_env):
    files = (
        "ssl_ca_certs={pems}/ca.pem&ssl_certfile={pems}/client.pem&ssl_keyfile={pems}/client.key"
    )
    assert_scores(pipeline, redis_env("rediss://worker:{secret}@{tls}?" + files))


@pytest.mark.parametrize(
    ("command", "url", "words"),
    [
        ("serve", "redis://:hush@{plain}", "refused access"),
        ("versions", "redis://{plain}", "refused access"),
        ("activate", "redis://worker:{secret}@{plain}", "refused access"),
        ("serve", "rediss://:{secret}@{tls}?ssl_ca_certs={pems}/other-ca.pem", "TLS with Redis"),
        ("versions", "redis://:{secret}/x@{plain}", "not a valid URL"),
        ("versions", "https://:{secret}@{plain}", "not a valid URL"),
    ],
)
def test_wrong_redis_credentials_are_one_clear_error(pipeline, redis_env, command, url, words):
    pipeline.registry.publish(paper.model(1))
    arguments = command, pipeline.name, *[1] * (command == "activate")
    assert_refused(run(*arguments, env=pipeline.env | redis_env(url)), words)


def test_help_shows_no_secret(kafka_env, redis_env):
    env = kafka_env("LOGIN", LOGIN) | redis_env("redis://:{secret}@{plain}")
    shown = run("serve", "--help", env=env).stdout
    assert "--http-port" in shown
    assert SECRET not in shown
