"""OAuth, on a broker that takes unsigned tokens. Only the token endpoint is a mock."""

import asyncio
import json
import time
from base64 import b64encode, urlsafe_b64decode, urlsafe_b64encode
from types import SimpleNamespace

import pytest

from needrate.stream.kafka.kafka_settings import Kafka
from support.mishaps import assert_recovers, assert_reported
from support.pipeline import ids, run, wait_for
from support.secured import SECRET
from support.web import serving

pytestmark = pytest.mark.xdist_group("security")


@pytest.fixture
def issuer(kafka_env):
    own = SimpleNamespace(life=5, claims={"sub": "worker"}, secret=SECRET, tokens=[])

    def answer(request, body):
        login = b64encode(f"shop:{own.secret}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {login}" or b"scope=kafka" not in body:
            return 401, b'{"error": "invalid_client", "error_description": "%b"}' % SECRET.encode()
        parts = {"alg": "none"}, own.claims | {"exp": time.time() + own.life}
        encoded = (urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
        own.tokens.append(b".".join([*encoded, b""]).decode())
        return 200, json.dumps({"access_token": own.tokens[-1], "expires_in": 5}).encode()

    with serving(answer) as url:
        login = {"CLIENT_ID": "shop", "CLIENT_SECRET": SECRET, "SCOPE": "kafka"}
        own.env = kafka_env("OAUTH", login | {"MECHANISM": "OAUTHBEARER", "TOKEN_URL": url})
        yield own


def test_tokens_are_renewed_and_a_refusal_is_waited_out(pipeline, issuer):
    worker = pipeline.start(env=issuer.env)
    with pipeline.steady_feed():
        wait_for(lambda: len(issuer.tokens) >= 3 and pipeline.committed())
        issuer.secret = "changed"
        assert_reported(pipeline, worker, "kafka", "answered 401 invalid_client")
        issuer.secret = SECRET
    assert set(ids(pipeline.drained())) == set(range(pipeline.sent))
    assert_recovers(worker)
    assert not any(secret in worker.output() for secret in [SECRET, *issuer.tokens])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"secret": "another"}, "401 invalid_client; check NEEDRATE_KAFKA_CLIENT_ID"),
        ({"life": -60}, "has already expired"),
        ({"claims": {}}, "refused the token"),
    ],
)
def test_a_refused_or_expired_token_is_one_clear_error(pipeline, issuer, change, words):
    vars(issuer).update(change)
    done = run("serve", pipeline.name, env=pipeline.env | issuer.env)
    assert done.returncode == 1 and words in done.stderr.splitlines()[-1]
    assert not any(text in done.stderr for text in [SECRET, "Traceback", *issuer.tokens])


def test_a_token_for_amazon_msk_is_signed_with_the_aws_credentials(monkeypatch):
    given = {
        "ACCESS_KEY_ID": "AKIDTEST",
        "SECRET_ACCESS_KEY": SECRET,
        "EC2_METADATA_DISABLED": "true",
    }
    for name, value in given.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    kafka = Kafka(servers="127.0.0.1:9098", mechanism="AWS_MSK_IAM", aws_region="eu-west-1")
    options = kafka.security_options()
    signed = urlsafe_b64decode(asyncio.run(kafka.tokens.token()) + "==").decode()
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    assert "kafka-cluster%3AConnect" in signed and "AKIDTEST" in signed and "eu-west-1" in signed
