"""The logins of the servers that tests/stream/secured starts."""

SECRET = "hush-hush"
LISTENERS = {
    "LOGIN": "SASL_PLAINTEXT",
    "SECURELOGIN": "SASL_SSL",
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "OAUTH": "SASL_PLAINTEXT",
}
LOGIN = {"USERNAME": "worker", "PASSWORD": SECRET}
TRUST = {"CA_FILE": "ca.pem"}
