"""What the cloud holds, and every reason not to write to it."""
