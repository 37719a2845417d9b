"""The reference model. It knows simulated grains only: see README.md beside it."""

from pathlib import Path

SIMULATED_WHEAT = Path(__file__).with_name("simulated-wheat.onnx")
