from bindings.models.binding import Placement, PullSecretBinding, Target, TokenRotation
from bindings.models.harbor import CreatedProject, Defect, HarborServer, Life, Revocation, Robot
from bindings.models.inventory import FingerprintKey, LoginState, PullSecret, PullState, Scan, Workload
from bindings.models.pods import Admission, StuckPod
from bindings.models.registry import LoginBackoff, Registry
from bindings.models.states import KIND, BindingReason, State, TargetReason
from bindings.models.versions import Delivery, Holding, LoginVersion, Route, VersionState
