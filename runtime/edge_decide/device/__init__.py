"""What a process has from the device: its memory, its priority and the usual paths."""
