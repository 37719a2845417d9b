"""The gRPC service (`server`) and its Python client (`client`)."""
