"""From Cluster API objects to what they ask for. No I/O."""
