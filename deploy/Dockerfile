# From the root of a checkout: docker build --file deploy/Dockerfile --tag headland .
FROM python:3.15-slim-bookworm AS build
COPY . /source
WORKDIR /source
# wheels/ may hold detector plugins, and scenarios/ extra nightly scenarios.
RUN touch constraints.txt && mkdir -p wheels scenarios \
    && python -m venv /opt/headland \
    && /opt/headland/bin/pip install --no-cache-dir --constraint constraints.txt . $(find wheels -name '*.whl')

FROM python:3.15-slim-bookworm
COPY --from=build /opt/headland /opt/headland
COPY --from=build --chown=10001 /source/scenarios /scenarios
# A new volume inherits the owner of the directory that it is mounted on.
RUN useradd --uid 10001 --create-home headland \
    && install -d -o headland -g headland /data /provisioning /access
USER 10001
WORKDIR /data
ENV PATH=/opt/headland/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HEADLAND_HOME=/data \
    NUMBA_CACHE_DIR=/home/headland/numba \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
# Fill numba's cache, so that workers on the same CPU model start without compiling.
RUN python -P -c "from headland.flows.live.serve import compile_kernels; compile_kernels()"
ENTRYPOINT ["headland"]
CMD ["worker"]
