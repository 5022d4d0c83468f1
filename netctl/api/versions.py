"""Resource versions, which can be ordered only within one resource type."""


def at_least(version: str, wanted: str) -> bool:
    """Say whether `version` is `wanted` or later. Versions that are no numbers are only equal."""
    if version == wanted:
        return True
    both = version + wanted
    if not (version and wanted and both.isascii() and both.isdigit()):
        return False
    version, wanted = version.lstrip("0"), wanted.lstrip("0")
    return (len(version), version) >= (len(wanted), wanted)
