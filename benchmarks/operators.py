"""What an operator may do by mistake, and later undo. The tests use these too."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from needrate.sandbox.ports import free_port


@contextmanager
def denied(servers: str, operation: str, kind: str, name: str) -> Iterator[None]:
    """To the user `worker`, who may do all else."""
    admin = AdminClient({"bootstrap.servers": servers, "log_level": 0})
    what = ResourceType[kind], name, ResourcePatternType.LITERAL, "User:worker", "*"
    allow = AclBinding(*what, AclOperation.ALL, AclPermissionType.ALLOW)
    denial = *what, AclOperation[operation], AclPermissionType.DENY
    for done in admin.create_acls([allow, AclBinding(*denial)]).values():
        done.result()
    yield
    for done in admin.delete_acls([AclBindingFilter(*denial)]).values():
        done.result()


@contextmanager
def refusing_writes(client: Any, how: str) -> Iterator[None]:
    """`how` is full, read-only or short of replicas."""
    if how == "read-only":
        client.replicaof("127.0.0.1", free_port())
        yield
        client.replicaof("no", "one")
    else:
        setting = "maxmemory" if how == "full" else "min-replicas-to-write"
        client.config_set(setting, 1)
        yield
        client.config_set(setting, 0)
