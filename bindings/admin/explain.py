from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from bindings.pods.explain import UNCONFIRMED, Question, explain
from bindings.records.targets import TARGETS
from controlplane.admin.base import actor_of
from controlplane.admin.inputs import Name
from controlplane.errors import InputError, Refusal, Unavailable
from controlplane.records.clusters import CLUSTERS


class QuestionForm(forms.Form):
    cluster = Name()
    namespace = forms.CharField()
    pod = forms.CharField(required=False, help_text="A pod that exists. Or leave this empty, and name an image.")
    image = forms.CharField(required=False)
    service_account = forms.CharField(
        required=False, help_text="With an image. If left empty, the account named default."
    )


def explain_page(request: HttpRequest) -> HttpResponse:
    actor = actor_of(request)
    if not TARGETS.allows(actor, "view"):
        raise PermissionDenied
    # A link that only presets the cluster and namespace has neither parameter. The form always sends both.
    asked = "pod" in request.GET or "image" in request.GET
    form = QuestionForm(request.GET if asked else None, initial=request.GET.dict())
    clusters: Any = form.fields["cluster"]
    clusters.choices = [(name, name) for name in CLUSTERS.choices(actor)]
    answer, status = None, 200
    if form.is_valid():
        try:
            answer = explain(actor, Question(**form.cleaned_data))
        except (InputError, Refusal, Unavailable) as error:
            form.add_error(None, str(error))
            status = 404 if getattr(error, "status", 0) == 404 else 200
    context = {"title": "Explain a pull", "form": form, "answer": answer, "unconfirmed": UNCONFIRMED}
    context |= admin.site.each_context(request)
    return TemplateResponse(request, "admin/bindings/explain.html", context, status=status)
