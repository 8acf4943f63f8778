"""What `edge-decide firmware` writes for MicroPython. Nothing here runs on the device."""
