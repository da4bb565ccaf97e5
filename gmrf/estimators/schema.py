"""What a saved file may hold: each kind of object, the module that builds it today, and its fields.

The kinds and their fields are the format. To change one, raise `saving.VERSION` and migrate on loading. A shortcut is
not: it only spares a default estimator a refit. To change one, raise its `revision`, and older ones go unread.
"""

from typing import NamedTuple


class Kind(NamedTuple):
    """The `fields` and the `shortcut` are names, with spaces between. An object may lack some, as before a fit."""

    module: str
    fields: str
    shortcut: str = ""
    revision: int = 1
    retired: str = ""  # what the shortcuts of older revisions had besides


_TERM = "std name"
_PROPAGATION = "alpha grid seed data_ alpha_ beta_ correlation_ cv_errors_"
_NETWORK = (
    "task depth width learning_rate weight_decay max_steps patience seed data_ centre_ scale_ feature_scales_ sizes_ "
    "weight_decay_ depth_ num_steps_ held_out_loss_ weights_"
)
_WHOLE_GRAPHS = "method depth width seed method_ depth_ encoder_ discrete_ palette_ weights_"

SCHEMA = {
    # Data
    "Graph": Kind("graph.graph", "nodes adjacency adjacency_by_type notes points"),
    "Points": Kind("graph.points", "coordinates neighbours geographic names crs"),
    "NodeData": Kind("estimators.data", "graph X encoder y classes target is_pandas set_aside cautions noise_std"),
    "FeatureEncoder": Kind(
        "estimators.features", "columns categories names means scales is_sparse has_names notes dates kept"
    ),
    # Models
    "AttributeModel": Kind("models", "graph H h mean columns"),
    "ResidualModel": Kind("models", "graph alpha beta"),
    "RegressionModel": Kind("models", "features b residuals"),
    "LatentModel": Kind("latent.model", "terms family intercept"),
    "terms.Sum": Kind("latent.terms", f"{_TERM} terms"),
    "terms.Product": Kind("latent.terms", f"{_TERM} terms"),
    "terms.Linear": Kind("latent.terms", f"{_TERM} columns slopes reference"),
    "terms.Independent": Kind("latent.terms", f"{_TERM} over"),
    "terms.Kernel": Kind("latent.terms", f"{_TERM} columns lengths"),
    "terms.Field": Kind("latent.fields", f"{_TERM} graph over order alpha"),
    "terms.Leroux": Kind("latent.fields", f"{_TERM} graph over correlation"),
    "terms.ICAR": Kind("latent.fields", f"{_TERM} graph over"),
    "terms.BYM2": Kind("latent.fields", f"{_TERM} graph over share"),
    "terms.AR1": Kind("latent.fields", f"{_TERM} over correlation stationary"),
    "terms.RandomWalk": Kind("latent.fields", f"{_TERM} over order"),
    # Fitted figures
    "LatentFit": Kind(
        "latent.fit",
        "model table outcome noise_std method seed names peak points weights log_evidence is_integrated "
        "log_evidence_error sizes components notes",
    ),
    "AttributeFit": Kind("learning.attributes", "model log_likelihood"),
    "CorrelationFit": Kind(
        "learning.result",
        "alpha beta log_likelihood alpha_se alpha_interval alpha_monte_carlo_error log_likelihood_monte_carlo_error "
        "likelihood_ratio p_value notes method num_probes depth _profile",
    ),
    "LinearFit": Kind("estimators.least_squares", "intercept coefficients errors sum_of_squares constant"),
    "Forecast": Kind("estimators.default.forecast", "mean warped_mean warped_variance"),
    "Warp": Kind("estimators.default.warp", "skew tails"),
    "Logarithm": Kind("estimators.default.warp", "centre scale mean std limits"),
    # Estimators
    "GraphRegressor": Kind(
        "estimators.default.regressor",
        "method bounds seed data_ centre_ scale_ bounds_ forecast_ smoothed_ warp_ errors_ alpha_ beta_ correlation_ "
        "route_ has_trees_ blend_ scores_ moran_ intercept_ coefficients_ shares_ outcomes_",
        shortcut="model_ calibration_",
        revision=2,
    ),
    "Outcomes": Kind("estimators.default.outcomes", "regressors fillers is_pandas"),
    "GraphClassifier": Kind(
        "estimators.default.classifier",
        "method seed data_ probabilities_ is_exact_ scores_ num_held_out_ shares_ stages_",
        shortcut="model_",
        revision=2,
        retired="frequencies_ softmax_",
    ),
    "Given": Kind("estimators.bases", "predictions data_ values_"),
    "Logistic": Kind("estimators.bases", "data_ weights_ biases_"),
    "BinaryClassifier": Kind("estimators.binary", "base metric seed data_ base_ score_ threshold_ slope_ offset_"),
    "LinearGraphConvolution": Kind(
        "estimators.convolution", "alpha grid seed data_ alpha_ cv_errors_ is_generalised_ linear_"
    ),
    "CorrectAndSmooth": Kind(
        "estimators.correct_smooth",
        "base correction_alpha smoothing_alpha scale embedding triangles seed data_ base_ stages_ correction_alpha_ "
        "scale_ smoothing_alpha_ power_",
    ),
    "LabelPropagation": Kind("estimators.propagation", f"{_PROPAGATION} mean_"),
    "ResidualPropagation": Kind(
        "estimators.propagation", f"{_PROPAGATION} base joint residuals bounds base_ held_out_ fold_residuals_"
    ),
    **{name: Kind("networks.spatial", _NETWORK) for name in ("GCN", "GIN", "MLP", "SGC")},
    "GraphSAGE": Kind("networks.spatial", f"{_NETWORK} aggregation"),
    "ChebNet": Kind("networks.spectral", f"{_NETWORK} order"),
    "SpectralNet": Kind("networks.spectral", f"{_NETWORK} num_eigenvectors"),
    "LinkPredictor": Kind("tasks.links", "method alpha max_edges hops max_nodes seed graph_ weights_"),
    "Seal": Kind("tasks.seal", "hops max_nodes seed"),
    "WholeGraphClassifier": Kind("tasks.whole_graphs", f"{_WHOLE_GRAPHS} classes_"),
    "WholeGraphRegressor": Kind("tasks.whole_graphs", f"{_WHOLE_GRAPHS} centre_ scale_"),
}

_SHORTCUT_CLASSES = {
    "calibration": "Calibration Trend",
    "curve": "Curve",
    "field_route": "FieldRoute",
    "map_field": "MapField",
    "process_route": "ProcessRoute",
    "trees": "Trees",
    "fields": "Field",
    "likelihood": "ProcessFit",
    "model": "Model",
    "process": "Process",
    "terms": "Linear Matern Noise Ridge Varying",
}
# What only a shortcut holds, with whatever attributes it has at this revision.
SHORTCUT_MODULES = {
    name: f"estimators.default.{module}" for module, names in _SHORTCUT_CLASSES.items() for name in names.split()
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
