"""Whether a binding can take over someone else's Secret without destroying anything that its readers use."""

from collections.abc import Iterator

from bindings.models.states import TargetReason
from bindings.planner.desired import Content, WantedSecret
from bindings.planner.disposition import Decisions
from bindings.planner.logins import assuming_unchanged
from bindings.planner.observed import Secret
from bindings.shapes.base import NO_SERVER, OPAQUE
from controlplane.documents import quoted
from controlplane.engine.plan import Failure
from controlplane.kube import marks


def why_not_adopt(wanted: WantedSecret, decisions: Decisions) -> Failure | None:
    found = decisions.state.secrets[wanted.name]
    if not isinstance(wanted.content, Content) or found.terminating:
        return None
    why = next(_objections(wanted, wanted.content, found, decisions), "")
    return Failure(TargetReason.CANNOT_ADOPT, f"It cannot be adopted: {why}.") if why else None


def _objections(wanted: WantedSecret, content: Content, found: Secret, decisions: Decisions) -> Iterator[str]:
    """Each with its fix, the most basic first."""
    state, shape, held = decisions.state, wanted.shape, found.contents
    theirs = held.servers - {NO_SERVER}
    if found.name in state.followed:
        yield "a record follows it as its source. Exclude this namespace"
    if found.labels.get(marks.INSTALLATION, state.installation) != state.installation:
        yield "another Pullplane installation manages it. Delete that binding with --orphan first"
    if found.type != shape.type:
        yield f"its type is {quoted(found.type)}. Change secret_type or secret_name"
    if shape.type == OPAQUE and held.data_keys and shape not in held.shapes:
        yield f"its data is not that of secret_type {shape.name}. Change secret_type or secret_name"
    if not shape.pulls and held.data_keys and not theirs and not _may_be_the_same(content, found, decisions):
        fix = "Delete it, or change secret_name"
        if held.logins and (annotation := next(iter(content.marks.get("annotations", {}).items()), None)):
            fix += f". If its login is the registry's, annotate it with {'='.join(annotation)}"
        yield f"it holds no login for a registry, and its data would be overwritten. {fix}"
    if found.immutable:
        yield "it is immutable. Delete it, or choose another secret_name"
    if lost := sorted(one for one in theirs if not any(shape.serves(ours, one) for ours in content.servers)):
        fix = "Bind a Registry for just that, or change secret_name" if shape.one_login else "Add a Registry for that"
        yield f"its login for {', '.join(lost)[:300]} would be lost. {fix}"
    # A label such as Argo CD's says what the Secret is to its readers.
    for key, ours in content.marks.get("labels", {}).items():
        if key not in wanted.binding.extra_labels and found.labels.get(key, ours) != ours:
            yield f"its label {key} is {quoted(found.labels[key])}. Give that in secret_labels"
    if held.why_not_adopt:
        yield held.why_not_adopt


def _may_be_the_same(content: Content, found: Secret, decisions: Decisions) -> bool:
    """A dry run that has not read the password can tell only by the user name."""
    _, doubt = assuming_unchanged(found.contents.logins, content.logins, content.unread)
    return content.digest in found.contents.digests or (decisions.options.dry_run and bool(doubt))
