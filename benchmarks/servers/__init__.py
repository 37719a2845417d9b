"""The servers that the service is timed against, and the means to start and call them."""
