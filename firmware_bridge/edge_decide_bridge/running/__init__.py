"""A service that runs unattended: its models, journal, watchdog and status."""
