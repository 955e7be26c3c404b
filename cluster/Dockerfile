# From the root of a checkout: docker build -f cluster/Dockerfile -t dospa:0.1.0 .
# Workers need the driver's version of Python: for another, add --build-arg PYTHON=3.13.
ARG PYTHON=3.11
FROM python:${PYTHON}-slim
RUN pip install --no-cache-dir uv
WORKDIR /opt/dospa
COPY pyproject.toml uv.lock README.md ./
COPY dospa dospa
COPY data_prep data_prep
COPY pipelines pipelines
COPY cluster cluster
RUN --mount=type=cache,target=/root/.cache/uv \
    uv sync --frozen --no-editable --link-mode copy --reinstall-package dospa \
        --extra s3 --extra azure --extra http \
    && useradd --create-home dospa && install -d -o dospa /work
# The Kubernetes and AWS managers start these two programs, which Dask no longer installs.
RUN for role in scheduler worker; do \
        printf '#!/bin/sh\nexec dask %s "$@"\n' $role > .venv/bin/dask-$role \
        && chmod +x .venv/bin/dask-$role; \
    done
ENV PATH="/opt/dospa/.venv/bin:$PATH"
USER dospa
WORKDIR /work
CMD ["dospa", "--help"]
