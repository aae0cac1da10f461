from .cv_estimators import HuberElasticNetCV as HuberElasticNetCV
from .cv_estimators import HuberLassoCV as HuberLassoCV
from .estimators import HuberElasticNet as HuberElasticNet
from .estimators import HuberLasso as HuberLasso
from .path import HuberPath as HuberPath
from .path import huber_path as huber_path
