"""Setting the device up: the systemd unit, and the checks of `doctor`."""
