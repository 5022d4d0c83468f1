"""What changed in an object, as a merge patch or a JSON patch."""
