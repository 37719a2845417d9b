"""The operator's live page: `poller` reads the service, and `web` serves it with `metrics`."""
