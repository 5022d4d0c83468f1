"""The Secrets through which users and Cluster API reach the new cluster."""

import base64

import netctl
from netctl import Context, Json
from netctl.cloud import AccessToken, ClusterId, GkeCluster
from netctl.controllers.managedcluster.kinds import dig, namespace_of

SECRET = netctl.kind("v1", "Secret")

_USER, _TOKEN = "user-kubeconfig", "kubeconfig"
_PLUGIN = {
    "apiVersion": "client.authentication.k8s.io/v1beta1",
    "command": "gke-gcloud-auth-plugin",
    "provideClusterInfo": True,
}
# Inside the last 225 s of a token's life, which is when google-auth fetches the next.
_RENEW_BEFORE = 180
_SOONEST_RENEWAL = 20


def render(cluster_id: ClusterId, cluster: GkeCluster, user: Json) -> str:
    """Write a kubeconfig with one context."""
    import yaml

    name = f"gke_{cluster_id.project}_{cluster_id.location}_{cluster_id.name}"
    server = {
        "server": f"https://{cluster.endpoint}",
        "certificate-authority-data": cluster.authority,
    }
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "clusters": [{"name": name, "cluster": server}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "users": [{"name": name, "user": user}],
    }
    return yaml.safe_dump(config)


class Kubeconfigs:
    """One control plane's Secrets. One that it does not own is never changed or deleted."""

    def __init__(self, ctx: Context, control_plane: Json, capi_cluster: str) -> None:
        self._ctx, self._owner, self._capi_cluster = ctx, control_plane, capi_cluster

    async def write_for_users(self, cluster_id: ClusterId, cluster: GkeCluster) -> None:
        await self._write(_USER, render(cluster_id, cluster, {"exec": _PLUGIN}))

    async def write_with_token(
        self, token: AccessToken, cluster_id: ClusterId, cluster: GkeCluster, now: float
    ) -> float | None:
        """Write the Secret that Cluster API reads, and return the seconds until it is due again."""
        await self._write(_TOKEN, render(cluster_id, cluster, {"token": token.value}))
        if token.expires is None:
            return None
        left = token.expires.timestamp() - now
        return max(left - _RENEW_BEFORE, _SOONEST_RENEWAL)

    async def delete(self) -> None:
        for suffix in (_USER, _TOKEN):
            secret = await self._find(suffix)
            if secret and self._is_ours(secret):
                await self._ctx.client.delete(secret)

    async def _find(self, suffix: str) -> Json | None:
        name = f"{self._capi_cluster}-{suffix}"
        return await self._ctx.client.find(SECRET, name, namespace_of(self._owner))

    def _is_ours(self, secret: Json) -> bool:
        uid = dig(self._owner, "metadata.uid", "")
        return any(o.controller and o.uid == uid for o in netctl.meta(secret).owner_references)

    async def _write(self, suffix: str, kubeconfig: str) -> None:
        client, name = self._ctx.client, f"{self._capi_cluster}-{suffix}"
        data = {"value": base64.b64encode(kubeconfig.encode()).decode()}
        secret = await self._find(suffix)
        if secret is None:
            labels = {"cluster.x-k8s.io/cluster-name": self._capi_cluster}
            secret = {
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": name, "labels": labels},
                "type": "cluster.x-k8s.io/secret",
                "data": data,
            }
            await client.create(secret, owner=self._owner)
        elif self._is_ours(secret):
            async with client.edit(secret):
                secret["data"] = secret.get("data", {}) | data
        else:
            note = f"The Secret {name} belongs to something else, so it is left as it is."
            self._ctx.event(self._owner, "SecretNotOwned", note, warning=True)
