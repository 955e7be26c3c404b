from .api import dry_run as dry_run
from .api import run as run
from .api import write_report as write_report
from .cluster.connect import connect as connect
from .errors import DospaError as DospaError
from .estimators.loading import load_estimator as load_estimator
from .estimators.passive_aggressive import DoSClassifier as DoSClassifier
from .estimators.passive_aggressive import LinearPAClassifier as LinearPAClassifier
from .estimators.svc import KernelSVC as KernelSVC
from .experiment.generation import Recipe as Recipe
from .experiment.generation import generate as generate
from .experiment.generation import verify as verify
from .experiment.inspection import inspect as inspect
from .experiment.results import load_results as load_results
from .experiment.scoring_jobs import check_certificates as check_certificates
from .experiment.scoring_jobs import evaluate as evaluate
from .experiment.scoring_jobs import merge as merge
from .experiment.spec import Spec as Spec
from .experiment.summary import summarize as summarize
from .learners.dos_model import DoSModel as DoSModel
from .learners.dos_model import average as average
from .learners.dos_model import mean_form as mean_form
from .learners.protocol import Learner as Learner
from .learners.rows import to_dense as to_dense
from .report.table import spreadsheet_safe as spreadsheet_safe
from .starter import init as init

__version__: str
