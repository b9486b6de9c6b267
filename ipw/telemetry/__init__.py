"""Events, sensors, and the process that samples them."""
