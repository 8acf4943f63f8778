"""Tables as loggers, PLCs and spreadsheets write them."""
