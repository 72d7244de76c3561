"""Write the examples' data from scikit-learn's copies: python config/examples/write_data.py"""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes

folder = Path(__file__).parent / "data"
folder.mkdir(exist_ok=True)

diabetes = load_diabetes(as_frame=True, scaled=False).frame
diabetes.rename(columns={"target": "progression"}).to_csv(folder / "diabetes.csv", index=False)

features, benign = load_breast_cancer(return_X_y=True)
standardised = (features - features.mean(axis=0)) / features.std(axis=0)
np.save(folder / "design.npy", np.column_stack([standardised, np.ones(len(features))]))
np.save(folder / "outcomes.npy", benign)
