"""`status`: what a running manager is doing, and why an object is stuck."""
