"""The gRPC service (`server`), its Python client (`client`), and what both ends share."""
