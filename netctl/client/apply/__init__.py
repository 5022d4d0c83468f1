"""`create`, and a server-side apply that is skipped if it would change nothing."""
