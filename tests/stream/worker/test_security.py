"""Logins and TLS, against a Kafka and a Redis that insist on them."""

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem

from needrate.sandbox.processes import LOOPBACK, free_port
from needrate.sandbox.servers import KafkaBroker, RedisServer, Servers
from support import paper
from support.pipeline import Pipeline, ids, run

pytestmark = pytest.mark.xdist_group("security")

SECRET = "hush-hush"
LISTENERS = {"LOGIN": "SASL_PLAINTEXT", "SECURELOGIN": "SASL_SSL", "TLS": "SSL", "MUTUAL": "SSL"}
LOGIN = {"USERNAME": "worker", "PASSWORD": SECRET}
TRUST = {"CA_FILE": "ca.pem"}


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    folder, authority, stranger = tmp_path_factory.mktemp("pems"), trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    stranger.cert_pem.write_to_path(folder / "other-ca.pem")
    for name, issuer in ("server", authority), ("client", authority), ("stranger", stranger):
        issued = issuer.issue_cert(LOOPBACK)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        key = pem.load_pem_private_key(issued.private_key_pem.bytes(), None)
        locks = {"key": pem.NoEncryption(), "locked": pem.BestAvailableEncryption(SECRET.encode())}
        for suffix, lock in locks.items():
            text = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, lock)
            (folder / f"{name}.{suffix}").write_bytes(text)
    both = (folder / "server.key").read_text() + (folder / "server.pem").read_text()
    (folder / "both.pem").write_text(both)
    return folder


@pytest.fixture(scope="module")
def broker(pems):
    server = KafkaBroker(pems / "kafka")
    server.ports = {name: f"{LOOPBACK}:{free_port()}" for name in LISTENERS}
    protocols = LISTENERS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
    server.properties["listeners"] += "".join(f",{n}://{at}" for n, at in server.ports.items())
    server.properties |= {
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": pems / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": pems / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
    }
    modules = "org.apache.kafka.common.security"
    for listener in ("login", "securelogin"):
        jaas = f"listener.name.{listener}.{{}}.sasl.jaas.config".format
        server.properties |= {
            jaas("plain"): f'{modules}.plain.PlainLoginModule required user_worker="{SECRET}";',
            jaas("scram-sha-256"): f"{modules}.scram.ScramLoginModule required;",
            jaas("scram-sha-512"): f"{modules}.scram.ScramLoginModule required;",
        }
    for bits in (256, 512):
        server.format_options += ["-S", f"SCRAM-SHA-{bits}=[name=worker,password={SECRET}]"]
    with server:
        yield server


@pytest.fixture(scope="module")
def redis(pems):
    port = free_port()
    options = f"""--requirepass {SECRET} --tls-port {port} --tls-ca-cert-file {pems}/ca.pem
        --tls-cert-file {pems}/server.pem --tls-key-file {pems}/server.key
        --user worker on >{SECRET} ~needrate:* &needrate:* +@read +@connection +subscribe"""
    with RedisServer(pems / "redis", options.split()) as server:
        server.places = {"plain": f"{LOOPBACK}:{server.port}", "tls": f"{LOOPBACK}:{port}"}
        yield server


@pytest.fixture
def pipeline(broker, redis, tmp_path):
    url = f"redis://:{SECRET}@{redis.places['plain']}"
    with Pipeline(Servers(broker.address, url), tmp_path) as made:
        made.registry.publish(paper.model())
        yield made


@pytest.fixture
def kafka_env(broker, pems):
    return lambda listener, settings: {
        "NEEDRATE_KAFKA": broker.ports[listener],
        **{
            f"NEEDRATE_KAFKA_{name}": str(pems / value) if name.endswith("FILE") else value
            for name, value in settings.items()
        },
    }


@pytest.fixture
def redis_env(redis, pems):
    return lambda url: {"NEEDRATE_REDIS": url.format(secret=SECRET, pems=pems, **redis.places)}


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
        ("prune --keep=1", "redis://worker:{secret}@{plain}", "refused access"),
        ("serve", "rediss://:{secret}@{tls}?ssl_ca_certs={pems}/other-ca.pem", "TLS with Redis"),
        ("versions", "redis://:{secret}/x@{plain}", "not a valid URL"),
        ("versions", "https://:{secret}@{plain}", "not a valid URL"),
    ],
)
def test_wrong_redis_credentials_are_one_clear_error(pipeline, redis_env, command, url, words):
    assert_refused(run(*command.split(), pipeline.name, env=pipeline.env | redis_env(url)), words)


def test_help_shows_no_secret(kafka_env, redis_env):
    env = kafka_env("LOGIN", LOGIN) | redis_env("redis://:{secret}@{plain}")
    shown = run("serve", "--help", env=env).stdout
    assert "--http-port" in shown
    assert SECRET not in shown
