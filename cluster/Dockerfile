# From the root of a checkout: docker build -f cluster/Dockerfile -t dospa:0.1.0 .
FROM python:3.11-slim
RUN pip install --no-cache-dir uv
WORKDIR /opt/dospa
COPY pyproject.toml uv.lock README.md ./
COPY dospa dospa
COPY data_prep data_prep
COPY pipelines pipelines
COPY cluster cluster
RUN uv sync --frozen --no-dev --no-editable --no-cache --extra s3 \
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
