"""A Modbus server, on TCP and RTU."""
