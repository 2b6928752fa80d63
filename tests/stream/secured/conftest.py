"""A Kafka and a Redis that insist on logins, TLS and rights. No topic is created unasked."""

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem

from needrate.sandbox.ports import LOOPBACK, free_port
from needrate.sandbox.servers import KafkaBroker, RedisServer, Servers
from support import paper
from support.pipeline import Pipeline
from support.secured import LISTENERS, SECRET


@pytest.fixture(scope="session")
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


@pytest.fixture(scope="session")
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
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "super.users": "User:ANONYMOUS",
        "auto.create.topics.enable": "false",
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
    server.properties |= {
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.connections.max.reauth.ms": 60_000,
        "listener.name.oauth.oauthbearer.sasl.jaas.config": f"{modules}.oauthbearer."
        'OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";',
    }
    for bits in (256, 512):
        server.format_options += ["-S", f"SCRAM-SHA-{bits}=[name=worker,password={SECRET}]"]
    with server:
        yield server


@pytest.fixture(scope="session")
def redis(pems):
    port = free_port()
    options = f"""--requirepass {SECRET} --tls-port {port} --tls-ca-cert-file {pems}/ca.pem
        --tls-cert-file {pems}/server.pem --tls-key-file {pems}/server.key
        --user worker on >{SECRET} ~needrate:* +@read +@connection"""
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
