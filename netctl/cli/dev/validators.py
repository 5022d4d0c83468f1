"""What the sidecar's validators need in a cluster that has neither Cluster API nor Gardener."""

from netctl.testing import ControlPlane
from netctl.testing.webhooks import stand_in
from netctl.webhooks import ipaddress, shoot
from netctl.webhooks.shoot.credentials import CredentialsBinding, SecretBinding


def install_stand_ins(plane: ControlPlane) -> None:
    """Install CRDs, without schemas, for the kinds that the validators check and read."""
    ipam = [kind.version for kind in ipaddress.KINDS]
    plane.install_crds(
        stand_in(ipaddress.KINDS[0], *ipam),
        stand_in(ipaddress.IPAddressClaim, *ipam),
        stand_in(shoot.SHOOT),
        stand_in(SecretBinding),
        stand_in(CredentialsBinding),
    )
