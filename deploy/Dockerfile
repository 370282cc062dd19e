# From the repository's root: docker build -f deploy/Dockerfile -t furnacewatch:0.3.1 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY connectors connectors
COPY models models
COPY daemon daemon
COPY python python
RUN python -m venv /opt/furnacewatch \
    && /opt/furnacewatch/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/furnacewatch furnacewatch
COPY --from=build /opt/furnacewatch /opt/furnacewatch
# Numba keeps its compiled kernels beside the source unless told otherwise, and that is read-only.
ENV PATH=/opt/furnacewatch/bin:$PATH \
    NUMBA_CACHE_DIR=/var/lib/furnacewatch/kernels \
    PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /var/lib/furnacewatch
VOLUME /var/lib/furnacewatch
EXPOSE 8750
ENTRYPOINT ["furnacewatch"]
CMD ["run", "--config", "/etc/furnacewatch/config.yaml"]
