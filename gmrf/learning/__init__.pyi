from .correlation import fit_correlation as fit_correlation
from .likelihood import MarginalLikelihood as MarginalLikelihood
from .log_det import log_det_curve as log_det_curve
from .result import CorrelationFit as CorrelationFit
