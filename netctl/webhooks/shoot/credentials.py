"""Rules for the Secret behind a new Shoot's binding. No value of it reaches a message."""

import re
from collections.abc import Iterator

import msgspec

import netctl
from netctl import Json, Key, Model, Resource, quoted
from netctl.admission import Field, Lookup, Reason
from netctl.webhooks.references import find, reported_at

SECRET = netctl.kind("v1", "Secret")
_KEY_ID = re.compile(rb"[0-9a-zA-Z._=]*")


class Reference(Model):
    """Points at the credentials. No namespace means the binding's own."""

    api_version: str = ""
    kind: str = ""
    name: str = ""
    namespace: str = ""


class Binding(Resource):
    """Lends credentials to the Shoots of a namespace."""

    @property
    def target(self) -> Reference:
        """The credentials."""
        raise NotImplementedError


class SecretBinding(Binding, api_version="core.gardener.cloud/v1beta1"):
    """The older kind of binding, which can only point at a Secret."""

    secret_ref: Reference = netctl.field(default_factory=Reference)

    @property
    def target(self) -> Reference:
        return msgspec.structs.replace(self.secret_ref, api_version="v1", kind="Secret")


class CredentialsBinding(Binding, api_version="security.gardener.cloud/v1alpha1"):
    """The successor of SecretBinding, which can also point at other kinds."""

    credentials_ref: Reference = netctl.field(default_factory=Reference)

    @property
    def target(self) -> Reference:
        return self.credentials_ref


async def check(shoot: Field, lookup: Lookup) -> None:
    """Follow the Shoot's binding to its Secret, and report any fault at the binding's name."""
    field = secret_binding = shoot["spec"]["secretBindingName"]
    model: type[Binding] = SecretBinding
    if not field.string() and field.empty:
        field, model = shoot["spec"]["credentialsBindingName"], CredentialsBinding
    if name := field.string():
        namespace = shoot["metadata"]["namespace"].string() or ""
        with reported_at(field):
            if binding := await find(lookup.cached, model, name, namespace):
                await _check_binding(binding, field, namespace, lookup)
            else:
                field.error(Reason.NOT_FOUND, f"{model.__name__} {quoted(name)} does not exist")
    elif field.empty:
        secret_binding.required("is required, unless spec.credentialsBindingName is set")


async def _check_binding(binding: Binding, field: Field, namespace: str, lookup: Lookup) -> None:
    target = binding.target
    if (target.api_version, target.kind) != ("v1", "Secret"):
        found = f"{quoted(target.kind)} of {quoted(target.api_version)}"
        field.error(Reason.NOT_SUPPORTED, f"the binding must refer to a Secret, not {found}")
        return
    namespace = target.namespace or binding.namespace or namespace
    secret = await find(lookup.live, SECRET, target.name, namespace)
    named = f"Secret {quoted(str(Key(namespace, target.name)))}"
    if secret is None:
        field.error(Reason.NOT_FOUND, f"the binding's {named} does not exist")
        return
    for fault in _key_faults(secret):
        field.invalid(f"in {named}, {fault}")


def _key_faults(secret: Json) -> Iterator[str]:
    data = Field(secret)["data"]
    for key, faults in (("accessKeyID", _id_faults), ("accessKeySecret", _secret_faults)):
        try:
            value = msgspec.convert(data[key].value, bytes)
        except ValueError:
            yield f"{key} is missing" if data[key].absent else f"{key} is not base64"
        else:
            yield from (f"{key} {fault}" for fault in faults(value))


def _id_faults(value: bytes) -> Iterator[str]:
    if not 16 <= len(value) <= 128:
        yield "must have 16 to 128 bytes"
    if not _KEY_ID.fullmatch(value):
        yield "may hold only letters, digits and ._="


def _secret_faults(value: bytes) -> Iterator[str]:
    if len(value) < 30:
        yield "must have at least 30 bytes"
    if value != value.strip(b"\r\n"):
        yield "must not begin or end with a line break"
