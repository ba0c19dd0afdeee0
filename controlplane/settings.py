"""Django's settings, all derived from the PULLPLANE_* variables that docs/settings.md lists."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from controlplane.errors import SetupError
from controlplane.runtime import environment
from controlplane.runtime.database import NO_DATABASE, database_settings

# With PULLPLANE_SERVER set, commands call a remote API and need no home folder, key or database.
SERVER = environment.text("SERVER")
HOME = Path() if SERVER else environment.home()
SECRET_KEY = "unused" if SERVER else environment.secret("SECRET_KEY") or environment.generated(HOME / "secret-key")
ENCRYPTION_KEYS = environment.secret("ENCRYPTION_KEYS")
INSTALLATION = environment.text("INSTALLATION")
RESYNC_MINUTES = environment.number("RESYNC_MINUTES", 5)
CHECK_MINUTES = environment.number("CHECK_MINUTES", RESYNC_MINUTES)
SCAN_MINUTES = environment.number("SCAN_MINUTES", 60)
WORKERS = environment.number("WORKERS", 3)
WATCH_SECONDS = environment.number("WATCH_SECONDS", 30)
WRITE_CONCURRENCY = environment.number("WRITE_CONCURRENCY", 8)
REMOVAL_LIMIT = environment.number("REMOVAL_LIMIT", 50, minimum=0)
EVENT_DAYS = environment.number("EVENT_DAYS", 365)
API_REQUESTS_PER_MINUTE = environment.number("API_REQUESTS_PER_MINUTE", 1200)

GOOGLE_TOKEN_URL = environment.text("GOOGLE_TOKEN_URL", "https://oauth2.googleapis.com/token")
GOOGLE_IAM_URL = environment.text("GOOGLE_IAM_URL", "https://iamcredentials.googleapis.com").rstrip("/")
if not all(
    re.match(r"https://|http://(127\.0\.0\.1|localhost)([:/]|$)", url) for url in (GOOGLE_TOKEN_URL, GOOGLE_IAM_URL)
):
    raise SetupError("PULLPLANE_GOOGLE_TOKEN_URL and PULLPLANE_GOOGLE_IAM_URL must start with https://.")

VAULT_JWT_PATH = environment.text("VAULT_JWT_PATH", "/var/run/secrets/kubernetes.io/serviceaccount/token")

OIDC_ISSUER = environment.text("OIDC_ISSUER")
OIDC_CLIENT_ID = environment.text("OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = environment.secret("OIDC_CLIENT_SECRET")
OIDC_SCOPES = environment.text("OIDC_SCOPES")
OIDC_GROUPS_CLAIM = environment.text("OIDC_GROUPS_CLAIM", "groups")
OIDC_ADMIN_GROUPS = environment.items("OIDC_ADMIN_GROUPS")
OIDC_AUDITOR_GROUPS = environment.items("OIDC_AUDITOR_GROUPS")
if OIDC_ISSUER and not OIDC_CLIENT_ID:
    raise SetupError("PULLPLANE_OIDC_ISSUER needs PULLPLANE_OIDC_CLIENT_ID.")
if OIDC_ISSUER and not re.match(r"https://|http://(127\.0\.0\.1|localhost)([:/]|$)", OIDC_ISSUER):
    raise SetupError("PULLPLANE_OIDC_ISSUER must start with https://.")

DATABASES = {"default": NO_DATABASE if SERVER else database_settings(environment.secret("DATABASE_URL"), HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_TZ = True
TIME_ZONE = "UTC"
USE_I18N = False

PUBLIC_URL = environment.text("URL").rstrip("/")
if PUBLIC_URL and not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f]*:[0-9a-f:]+\])(:\d{1,5})?", PUBLIC_URL, re.ASCII):
    raise SetupError(f"PULLPLANE_URL is {PUBLIC_URL!r}. Write it as https://host[:port], with no path.")
try:
    _public = urlsplit(PUBLIC_URL)
except ValueError:
    raise SetupError(f"PULLPLANE_URL is {PUBLIC_URL!r}. What is in its brackets is not an IPv6 address.") from None
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *environment.items("ALLOWED_HOSTS")]
if _public.hostname:
    ALLOWED_HOSTS.append(f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if _public.scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    SECURE_HSTS_SECONDS = 365 * 86400
    # API and registry clients send their token with the first request, so a redirect would protect nothing.
    SECURE_REDIRECT_EXEMPT = ["^api/", "^registry/"]

# The project's own apps come first, so that their commands and templates win.
INSTALLED_APPS = [
    "controlplane",
    "bindings",
    "certs",
    "controlplane.apps.LazyAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_q",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "controlplane.monitoring.routes.MonitoringMiddleware",
    "controlplane.admin.headers.content_security_policy",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "controlplane.urls"
WSGI_APPLICATION = "controlplane.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
STATIC_URL = "/static/"
# Files are served from the installed packages, so there is no collectstatic step.
WHITENOISE_USE_FINDERS = True
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
# Room for the form of the largest record that the API accepts.
DATA_UPLOAD_MAX_MEMORY_SIZE = 8 * 2**20
SESSION_COOKIE_AGE = 12 * 3600
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "controlplane.api.authentication.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["controlplane.api.parsers.BoundedJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "controlplane.api.listing.Pages",
    "DEFAULT_FILTER_BACKENDS": ["controlplane.api.listing.KindFilter"],
    "DEFAULT_THROTTLE_CLASSES": ["controlplane.api.conditions.Rate"],
    "DEFAULT_METADATA_CLASS": None,
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "controlplane.api.errors.handle",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Pullplane API",
    "VERSION": "v1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    # Docstrings are for whoever reads the code.
    "DISABLE_DOCSTRING_DESCRIPTIONS": True,
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "POSTPROCESSING_HOOKS": ["controlplane.api.schema.allow_names_alone"],
}

# Due times and leases live in our own rows, so a job that runs late or twice is harmless and is never retried.
Q_CLUSTER = {
    "name": "pullplane",
    "orm": "default",
    "broker_class": "controlplane.engine.broker.Broker",
    # The one more is the scan's, which runs once at a time. So it never takes a worker from delivery.
    "workers": WORKERS + 1,
    "queue_limit": 1,
    "timeout": 900,
    "retry": 3600,
    "max_attempts": 1,
    "ack_failures": True,
    "catch_up": False,
    "save_limit": -1,
    "log_level": "WARNING",
}

LOG_FORMAT = environment.text("LOG_FORMAT", "text")
if LOG_FORMAT not in ("text", "json"):
    raise SetupError("Set PULLPLANE_LOG_FORMAT to text or json.")
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
            "class": "controlplane.monitoring.logs.TextFormatter",
        },
        "json": {"()": "controlplane.monitoring.logs.JsonFormatter"},
    },
    "filters": {"own": {"()": "controlplane.monitoring.logs.WithoutLibraries"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT, "filters": ["own"]}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "django-q": {"handlers": ["stderr"], "level": "WARNING", "propagate": False},
        "urllib3": {"level": "ERROR"},
        "controlplane": {"level": "INFO"},
        "bindings": {"level": "INFO"},
        "certs": {"level": "INFO"},
    },
}
