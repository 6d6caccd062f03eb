"""The domain `ai.onnx.ml`, in which scikit-learn's, XGBoost's and LightGBM's models are written."""

from milliner.onnx.operators.ml import features, linear, svm, trees

__all__ = ["features", "linear", "svm", "trees"]
