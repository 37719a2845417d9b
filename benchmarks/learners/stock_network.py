"""Fits a stock 6-15-1 network on the .npz file given, and writes it as skl2onnx exports it."""

import sys
import warnings
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

warnings.simplefilter("ignore")
task = np.load(sys.argv[1])
network = make_pipeline(StandardScaler(), MLPClassifier((15,), activation="tanh", random_state=0))
network.fit(task["features"], task["wanted"].astype(np.int64))
# Without the slow list of dictionaries that it returns by default.
model = to_onnx(network, task["features"][:1], options={"zipmap": False})
Path(sys.argv[2]).write_bytes(model.SerializeToString())
