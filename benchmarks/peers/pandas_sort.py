"""Sorting a table with pandas and scikit-learn: fit TABLE MODEL, or ENGINE TABLE MODEL [OUT]."""

import pickle
import sys
import time
from pathlib import Path

import pandas as pd
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

engine, table, model, *out = sys.argv[1:]
if engine == "fit":
    frame = pd.read_csv(table)
    network = MLPClassifier((15,), "tanh", max_iter=2000, random_state=0)
    pipeline = make_pipeline(StandardScaler(), network)
    pipeline.fit(frame.drop(columns="species").astype("float32"), frame["species"] == "wheat")
    Path(model).write_bytes(pickle.dumps(pipeline))
    sys.exit()

pipeline = pickle.loads(Path(model).read_bytes())
dialect = {"sep": ";", "decimal": ","} if "european" in Path(table).name else {}
started = time.perf_counter()
frame = pd.read_csv(table, engine=engine, **dialect)
frame["accepted"] = pipeline.predict(frame[pipeline.feature_names_in_])
if out:
    frame.to_csv(out[0], index=False, **dialect)
print(time.perf_counter() - started)
