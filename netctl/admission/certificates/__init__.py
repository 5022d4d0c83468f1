"""The webhook server's certificate: one that is supplied in files, or one that it signs itself."""
