from django.urls import path

from bindings.api.rollouts import PromoteView, RevokeView, RollbackView
from bindings.api.views import ExplainView, ImportView, ScanView, SyncView
from bindings.tokens import views as tokens

urlpatterns = [
    path("api/v1/bindings/<str:name>/sync/", SyncView.as_view(), name="bindings-sync"),
    path("api/v1/registries/<str:name>/promote/", PromoteView.as_view(), name="registries-promote"),
    path("api/v1/registries/<str:name>/rollback/", RollbackView.as_view(), name="registries-rollback"),
    path("api/v1/registries/<str:name>/revoke/", RevokeView.as_view(), name="registries-revoke"),
    path("api/v1/explain/", ExplainView.as_view(), name="explain"),
    path("api/v1/import/", ImportView.as_view(), name="import"),
    path("api/v1/scan/", ScanView.as_view(), name="scan"),
    path("registry/<slug:name>/token", tokens.token, name="registry-token"),
    path("registry/<slug:name>/signing.crt", tokens.signing_certificate, name="registry-signing-certificate"),
]
