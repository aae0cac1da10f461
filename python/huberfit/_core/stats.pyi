from huberfit._utils.arrays import Floats

MAD_MULTIPLE: float
NORMAL_QUARTILE: float

class ThresholdRule:
    def __call__(self, residuals: Floats, weights: Floats | None = None) -> float: ...

class MadRule(ThresholdRule):
    def __init__(self, multiple: float = ...) -> None: ...

class CensoredRule(ThresholdRule):
    def __init__(self, censoring_target: float, multiple: float = 1.0) -> None: ...

class CurvatureMoments:
    """mean(ψ′), and var(ψ′)/mean(ψ′)². Not picklable."""

    def __init__(self, mean: float, relative_variance: float) -> None: ...
    @property
    def mean(self) -> float: ...
    @property
    def relative_variance(self) -> float: ...

def compute_h1_scale(psi_norm: float, curvature: CurvatureMoments, n: float, rank: float) -> float:
    """Return s such that Huber's H1 covariance is s²·(XᵀX)⁻¹, given psi_norm = √Σψ²."""

def compute_min_band_count(n: float, rank: float) -> float:
    """If fewer rows lie within τ, the band ends at this index of the sorted |residuals|."""

def compute_band_curvature(band_fraction: float, tau: float, band: float) -> CurvatureMoments:
    """Return the moments of Huber's ψ′ from the fraction of |residuals| ≤ band, for band ≥ τ."""

def estimate_huber_curvature(
    residuals: Floats, weights: Floats | None, tau: float, rank: float
) -> CurvatureMoments:
    """Return the moments of Huber's ψ′, from a wider band if few `residuals` lie within τ."""

def compute_nonzero_mad(deviations: Floats, weights: Floats | None = None) -> float:
    """Return median|deviations|; if that is 0, the median of the non-zero ones; 0 if none."""

def median(values: Floats, weights: Floats | None = None) -> float: ...
def compute_column_medians(matrix: Floats, weights: Floats | None) -> Floats: ...
def compute_log_t_pvalue(t: float, df: float) -> float:
    """The natural logarithm of the two-sided p-value."""
