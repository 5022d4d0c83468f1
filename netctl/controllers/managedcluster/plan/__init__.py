"""The cloud writes that remain to be made, in order. No I/O."""
