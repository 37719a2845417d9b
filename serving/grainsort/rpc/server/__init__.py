"""The service. `life` starts and stops it; `servicer` and `inference` answer its two protocols."""
