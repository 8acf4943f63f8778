"""Making bundles: reading labelled rows, training, calibrating and evaluating."""
