# From the repository's root: docker build --file deploy/Dockerfile --tag pullplane .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
# For a site with a package mirror of its own.
ARG PIP_INDEX_URL
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /build
COPY requirements.txt requirements-dev.txt ./
# As constraints, the files pin the extras and the build backend, and bring in no test tool.
RUN grep -h == requirements.txt requirements-dev.txt > pins.txt \
 && python -m venv tools \
 && tools/bin/pip install --constraint pins.txt hatchling
COPY pyproject.toml README.md ./
COPY bindings bindings
COPY certs certs
COPY controlplane controlplane
# Only `pullplane demo` needs py-rattler (86 MB), bcrypt and trustme.
RUN tools/bin/hatchling build --target wheel \
 && python -m venv /opt/pullplane \
 && /opt/pullplane/bin/pip install --constraint pins.txt "$(echo dist/*.whl)[postgres,vault,ecr,gar,acr,eks,gke,aks]" \
 && /opt/pullplane/bin/pip uninstall --yes bcrypt py-rattler trustme

FROM ${BASE}
COPY --from=build /opt/pullplane /opt/pullplane
RUN useradd --uid 65532 --user-group --home-dir /tmp --no-create-home --shell /usr/sbin/nologin pullplane \
 && install --directory --owner pullplane --group pullplane --mode 0700 /var/lib/pullplane
# Nothing is written outside /tmp and PULLPLANE_HOME. Login plugins keep their caches under HOME.
ENV PATH=/opt/pullplane/bin:$PATH \
    HOME=/tmp \
    PULLPLANE_HOME=/var/lib/pullplane \
    PYTHONUNBUFFERED=1 \
    PYTHONDONTWRITEBYTECODE=1
# A number, because that is all that the kubelet can check against runAsNonRoot.
USER 65532:65532
EXPOSE 8000
ENTRYPOINT ["pullplane"]
CMD ["up", "--bind", "0.0.0.0:8000"]
