"""Kinds made on the spot, and what the API server says to them."""

import itertools

import netctl
from netctl.runtime.manifests.crds import crd_for
from netctl.testing.controlplane.plane import RequestFailed

API = "schemas.example.com/v1"
_numbers = itertools.count()


def model(base=netctl.Model, /, options=None, **fields):
    """Make a model. A field is a type, or a type and its default."""
    pairs = {name: f if isinstance(f, tuple) else (f,) for name, f in fields.items()}
    body = {name: pair[1] for name, pair in pairs.items() if len(pair) > 1}
    body["__annotations__"] = {name: pair[0] for name, pair in pairs.items()}
    return type(base)(f"Made{next(_numbers)}", (base,), body, **(options or {}))


def resource(crd=True, /, **fields):
    """Make a kind with a CRD, and with a name that no other has."""
    return model(netctl.Resource, {"api_version": API, "crd": crd}, **fields)


def plain(kind, namespace, name="a", /, **fields):
    """An object of a kind as a dict, which no model has checked."""
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": API, "kind": kind.__name__, "metadata": metadata, **fields}


def refusal(control_plane, kind):
    """Why the server would not take the kind's CRD; empty if it would."""
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All"
    try:
        control_plane.request("POST", f"{path}&fieldValidation=Strict", crd_for(kind))
    except RequestFailed as error:
        return str(error)
    return ""
