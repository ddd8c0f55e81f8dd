from . import resampling as resampling
from . import spaces as spaces
from .bayes import posterior as posterior
from .classical import correct as correct
from .errors import DeviceError as DeviceError
from .errors import InputError as InputError
from .errors import NoParametricTest as NoParametricTest
from .errors import ShardFinished as ShardFinished
from .fitting import fit as fit
from .fitting import fit_timeseries as fit_timeseries
from .io.spheres import sphere as sphere
from .models import Model as Model
from .multiplicity import adjust as adjust
from .permutation import combine as combine
from .permutation import permute as permute
from .permutation import permute_jointly as permute_jointly
from .reporting import report as report
from .results import Result as Result
from .results import conjunction as conjunction
from .results import load as load
from .simulation import simulate_study as simulate_study

__version__: str
