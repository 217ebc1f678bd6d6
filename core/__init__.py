"""Sparse and invariant predictors for data with far more features than samples."""

from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "EASIERNetClassifier",
    "EASIERNetRegressor",
    "EASIERNetSurvival",
    "ElasticNetILCClassifier",
    "ElasticNetILCRegressor",
    "ElasticNetILCSurvival",
    "InvariantSearchClassifier",
    "InvariantSearchRegressor",
    "InvariantSearchSurvival",
    "SIERNetClassifier",
    "SIERNetRegressor",
    "SIERNetSurvival",
    "SPINNClassifier",
    "SPINNRegressor",
    "SPINNSurvival",
]

if TYPE_CHECKING:
    from .estimators.kinds import *  # noqa: F403
else:

    def __getattr__(name):
        """The estimators load torch, which `sparsinv --help` must not wait for."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .estimators import kinds

        return getattr(kinds, name)
