"""Checking JSON documents, and reporting what is wrong with them."""
