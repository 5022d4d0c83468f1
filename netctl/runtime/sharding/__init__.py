"""Sharing one operator's keys among its replicas, on Leases alone.

Keys hash into `slots`. A `table` on the election's Lease (`group`) says which replica holds each
slot, and which leads. It changes only by conditional writes, and a slot leaves its holder in just
two ways: the holder gives it up after its work there has ended (`holdings`), or the holder's own
Lease has run out (`peers`). So no slot has two replicas at work. `sharder` runs all this, and
`share` is what a controller sees of it.
"""
