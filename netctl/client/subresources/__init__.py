"""The API beyond whole objects: scale, tokens, logs, exec, other subresources and raw requests."""

from netctl.client.subresources.general import GeneralVerbs, Replicas, Token
from netctl.client.subresources.pods import CommandFailed, Output, PodVerbs

__all__ = ["CommandFailed", "Output", "Replicas", "Subresources", "Token"]


class Subresources(GeneralVerbs, PodVerbs):
    """All of these verbs."""
