"""How a model fares on labelled grains: measured, explained, printed and drawn."""
