"""Acts on a plan: cloud writes, the record, statuses, Secrets and deletion."""
