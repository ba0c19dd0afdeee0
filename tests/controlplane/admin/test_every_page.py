import pytest
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from bindings.models import (
    HarborServer,
    Holding,
    LoginVersion,
    PullSecret,
    PullSecretBinding,
    Registry,
    Robot,
    StuckPod,
    Target,
    Workload,
)
from certs.models import Certificate, CertificateAuthority
from controlplane.admin.dashboard import FEW_CLUSTERS
from controlplane.models import ApiToken, Cluster, Event, Team
from tests.controlplane.admin.browser import Browser, filled, page_of
from tests.controlplane.admin.pages import pages_for, settle, spread_first_binding
from tests.controlplane.api import crowd

MARKUP = '"><img src=x>'
ESCAPED = "&quot;&gt;&lt;img src=x&gt;"


@pytest.mark.slow
def test_no_page_costs_more_queries_as_the_fleet_grows(pullplane, monkeypatch):
    # Otherwise a delete page's dry run reads the revision once more when the machine is slow.
    monkeypatch.setattr("controlplane.engine.snapshot.RECENT_SECONDS", 0)
    crowd.add_people()
    # The smallest fleet that the overview sums up, which takes two queries more than its grid does.
    small = FEW_CLUSTERS + 1
    crowd.add_rows(range(small), each=1)
    settle()
    visits = [(Browser(user), user.username, pages_for(user.username)) for user in User.objects.all()]

    def queries():
        counts = {}
        for browser, who, pages in visits:
            for page in pages:
                with CaptureQueriesContext(connection) as made:
                    browser.read(page)
                counts[who, page] = len(made)
        return counts

    few = queries()
    with transaction.atomic():
        crowd.add_rows(range(small, small + 8), each=5)
        spread_first_binding()
        settle()

    assert {visit: (few[visit], count) for visit, count in queries().items() if count > few[visit]} == {}


def test_text_from_users_clusters_and_registries_is_escaped(browser):
    crowd.add_people()
    crowd.add_rows(range(1), each=1)
    settle()
    for model in Cluster, Registry, HarborServer, PullSecretBinding, CertificateAuthority, Certificate:
        model.objects.update(phase="error", reason=MARKUP, message=MARKUP)
    Cluster.objects.update(
        version=MARKUP, server=MARKUP, orphans=[dict.fromkeys(("kind", "namespace", "name", "record"), MARKUP)]
    )
    Registry.objects.update(username=MARKUP, server=MARKUP)
    HarborServer.objects.update(version=MARKUP, registry_host=MARKUP)
    PullSecretBinding.objects.update(namespaces=[MARKUP], secret_annotations={"note": MARKUP})
    Target.objects.update(state="error", message=MARKUP, secret=MARKUP)
    Robot.objects.update(username=MARKUP, project=MARKUP, trouble=MARKUP)
    LoginVersion.objects.update(username=MARKUP, actor=MARKUP)
    Holding.objects.update(secret=MARKUP)
    PullSecret.objects.update(server=MARKUP, username=MARKUP, message=MARKUP, used_by={MARKUP: ""})
    Workload.objects.update(pull="fails", name=MARKUP, image=MARKUP, message=MARKUP, fix=MARKUP)
    Certificate.objects.update(service=MARKUP)
    Team.objects.update(members=[MARKUP])
    ApiToken.objects.update(name=MARKUP)
    Event.objects.update(actor=MARKUP, message=MARKUP, changes={MARKUP: {"before": MARKUP, "after": MARKUP}})
    StuckPod.objects.create(cluster=Cluster.objects.get(), name=MARKUP, binding="shop-0", message=MARKUP)

    pages = {page: browser.read(page) for page in [*pages_for("staff"), f"/admin/namespace/?q={MARKUP}"]}
    typed = filled(browser.read(page_of("bindings") + "add/"), name="pull", registries=[MARKUP])
    pages["preview"] = browser.post(page_of("bindings") + "0/preview/", typed).content.decode()

    assert [page for page, html in pages.items() if "<img src=x" in html] == []
    showing = [page for page in pages if page.endswith(("/change/", "/admin/", "preview"))]
    assert [page for page in showing if ESCAPED not in pages[page]] == []
