"""Controllers and the manager that runs them, with leader election, Events and probes."""
