"""The model file: what it says of itself (`card`), and sorting with it (`sorter`)."""
