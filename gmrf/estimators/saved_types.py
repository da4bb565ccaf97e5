"""The only classes that a saved file may hold, each with the module that it lives in today.

Their names and attributes are part of the format: to change one, raise `saving.VERSION` and migrate on loading.
"""

_BY_MODULE = {
    "graph.graph": ["Graph"],
    "latent.model": ["LatentFit", "LatentModel"],
    "latent.terms": ["Independent", "Kernel", "Linear", "Product", "Sum"],
    "latent.fields": ["AR1", "BYM2", "Field", "ICAR", "Leroux", "RandomWalk"],
    "models": ["AttributeModel", "RegressionModel", "ResidualModel"],
    "learning.attributes": ["AttributeFit"],
    "learning.result": ["CorrelationFit"],
    "estimators.bases": ["Given", "Logistic"],
    "estimators.binary": ["BinaryClassifier"],
    "estimators.convolution": ["LinearGraphConvolution"],
    "estimators.correct_smooth": ["CorrectAndSmooth"],
    "estimators.data": ["NodeData"],
    "estimators.default.classifier": ["GraphClassifier"],
    "estimators.default.regressor": ["Forecast", "GraphRegressor"],
    "estimators.default.fields": ["Field"],
    "estimators.default.likelihood": ["ProcessFit"],
    "estimators.default.model": ["Model"],
    "estimators.default.process": ["Process"],
    "estimators.default.softmax": ["Softmax"],
    "estimators.default.terms": ["Linear", "Matern", "Noise", "Ridge", "Varying"],
    "estimators.default.warp": ["Logarithm", "Warp"],
    "estimators.features": ["FeatureEncoder"],
    "estimators.least_squares": ["LinearFit"],
    "estimators.propagation": ["LabelPropagation", "ResidualPropagation"],
    "networks.spatial": ["GCN", "GIN", "GraphSAGE", "MLP", "SGC"],
    "networks.spectral": ["ChebNet", "SpectralNet"],
    "tasks.links": ["LinkPredictor"],
    "tasks.seal": ["Seal"],
    "tasks.whole_graphs": ["WholeGraphClassifier", "WholeGraphRegressor"],
}
# The default estimators have a Field and a Linear of their own, so the terms are saved as "terms.Field" and so on.
_PREFIXES = {"latent.terms": "terms.", "latent.fields": "terms."}
SAVED_TYPES = {
    _PREFIXES.get(module, "") + name: f"gmrf.{module}" for module, names in _BY_MODULE.items() for name in names
}

# NumPyro's, with their arguments in order.
SAVED_PRIORS = {
    "Beta": ("concentration1", "concentration0"),
    "Exponential": ("rate",),
    "Gamma": ("concentration", "rate"),
    "HalfCauchy": ("scale",),
    "HalfNormal": ("scale",),
    "InverseGamma": ("concentration", "rate"),
    "LogNormal": ("loc", "scale"),
    "LogUniform": ("low", "high"),
    "Normal": ("loc", "scale"),
    "Uniform": ("low", "high"),
    "Weibull": ("scale", "concentration"),
}
