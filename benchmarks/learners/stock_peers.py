"""Fits each peer on the .npz file given, and prints its scores for the unseen rows as JSON."""

import json
import sys
import warnings

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

warnings.simplefilter("ignore")
split = np.load(sys.argv[1])
tuned = GridSearchCV(
    MLPClassifier((15,), activation="tanh", solver="lbfgs", max_iter=300, random_state=0),
    {"alpha": [0.1, 0.3, 1, 3, 10]},
    scoring="neg_log_loss",
    cv=StratifiedKFold(3, shuffle=True, random_state=0),
)
peers = {
    "MLP": [MLPClassifier(random_state=0)],
    "SVC": [SVC()],
    "LightGBM": [LGBMClassifier(random_state=0, n_jobs=1, verbose=-1)],
    "tuned MLP": [PCA(whiten=True), tuned],
}
scores = {}
for name, steps in peers.items():
    peer = make_pipeline(StandardScaler(), *steps).fit(split["seen"].astype(float), split["wanted"])
    unseen = split["unseen"].astype(float)
    found = peer.decision_function(unseen) if name == "SVC" else peer.predict_proba(unseen)[:, 1]
    scores[name] = found.tolist()
print(json.dumps(scores))
