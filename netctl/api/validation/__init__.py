"""The one validation engine: a cursor over JSON values, schemas, and findings."""
