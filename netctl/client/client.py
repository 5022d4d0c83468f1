"""The API client. Every method takes and gives objects in any of the three forms."""

from netctl.client.apply.verbs import Applies
from netctl.client.deletes import Deletes
from netctl.client.edits import Edits
from netctl.client.subresources import Subresources
from netctl.client.waits import Waits


class Client(Edits, Applies, Deletes, Waits, Subresources):
    """Reads and writes straight to the API server: `async with Client() as client`.

    Without a `config`, it finds one as kubectl would, or uses the pod's service account.
    """
