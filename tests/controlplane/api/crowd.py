"""Rows for every list, put straight into the database. The team `shop` owns half of them."""

from django.contrib.auth.models import User
from django.utils import timezone

from bindings.models import (
    HarborServer,
    Holding,
    PullSecret,
    PullSecretBinding,
    Registry,
    Robot,
    Route,
    Target,
    Workload,
)
from bindings.sources.versioning import note_login
from certs import signers
from certs.models import Certificate, CertificateAuthority
from controlplane import registration
from controlplane.access.actor import JOB
from controlplane.access.roles import ADMINS, ensure_roles
from controlplane.models import ApiToken, Cluster, Event, Team

TEAMS = ("shop", "bank")
ALWAYS_EMPTY = {("member", "certificate-authorities/"), ("member", "versions/")}


def lists():
    filtered = ["targets/?state=ready", "targets/?binding=shop-0", "targets/?namespace=shop-0", "bindings/?cluster=c-0"]
    return [*(f"{kind.route}/" for kind in registration.kinds()), "tokens/", *filtered]


def add_people():
    """The users `staff` and `member`."""
    ensure_roles()
    staff = User.objects.create_user("staff")
    staff.groups.add(staff.groups.model.objects.get(name=ADMINS))
    User.objects.create_user("member")
    grants = {"clusters": ["*"], "namespaces": ["shop-*"], "registries": [f"r-{n}" for n in range(100)]}
    Team.objects.create(name="shop", members=["member"], harbor_projects=["h-0/*", "h-2/*"], **grants)


def add_rows(numbers, each):
    """A record of every kind for each number, with `each` targets, certificates and events."""
    now = timezone.now()
    for number in numbers:
        team = TEAMS[number % 2]
        cluster = Cluster.objects.create(name=f"c-{number}")
        registry = Registry.objects.create(name=f"r-{number}", server="registry.example.com", username="bot")
        for registry.password in "earlier", "unused":
            registry.save()
            note_login(registry, JOB)
        server = HarborServer.objects.create(name=f"h-{number}", url=f"https://h-{number}.example.com", password="x")
        Team.objects.create(name=f"t-{number}")
        binding = PullSecretBinding.objects.create(name=f"{team}-{number}", team=team, registries=[f"r-{number}"])
        binding.placement_set.create(cluster=cluster)
        robot = {"project": team, "project_id": 1, "name": f"pullplane-{number}", "life": "active"}
        Robot.objects.create(binding=binding, cluster=cluster, server=server, **robot)
        authority = CertificateAuthority.objects.create(name=f"a-{number}", cluster=cluster.name)
        signers.introduce(authority)
        for user in User.objects.all():
            ApiToken.objects.create(user=user, name="unused", digest=f"{user.pk}-{number}", expires_at=now)
        places = [{"cluster": cluster, "namespace": f"{team}-{n}", "observed_at": now} for n in range(each)]
        Target.objects.bulk_create(Target(binding=binding, state="ready", revision=0, **place) for place in places)
        _add_findings(binding, cluster, places)
        Certificate.objects.bulk_create(
            Certificate(authority=authority, service="web", phase="ready", serial="01", not_after=now, **place)
            for place in places
        )
        about = {"door": "job", "kind": "PullSecretBinding", "name": binding.name, "team": team}
        Event.objects.bulk_create(Event(cluster=cluster.name, namespace=p["namespace"], **about) for p in places)


def _add_findings(binding, cluster, places):
    """A holding, a pull Secret and a workload in each place."""
    route = Route.objects.create(registry=binding.registries[0], binding=binding.name, cluster=cluster.name)
    span = {"version": 2, "began_at": timezone.now()}
    route.deliveries.create(sequence=1, **span)
    Holding.objects.bulk_create(Holding(route=route, namespace=p["namespace"], first=1, last=1, **span) for p in places)
    login = {"secret": "pull", "server": "registry.example.com", "fingerprint": "0" * 20, "login": "accepted"}
    PullSecret.objects.bulk_create(PullSecret(accounts=1, workloads=1, **login, **place) for place in places)
    container = {"kind": "Deployment", "name": "web", "container": "app", "pull": "ok", "reason": "Pullable"}
    Workload.objects.bulk_create(Workload(**container, **place) for place in places)
