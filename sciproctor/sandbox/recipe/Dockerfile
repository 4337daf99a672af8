# BASE is any Debian-like image with Python 3.11 or later and its venv module.
ARG BASE

FROM ${BASE} AS packages
COPY . /recipe
RUN python3 -m venv /opt/runtime \
 && /opt/runtime/bin/python /recipe/install.py $(ls -d /recipe/wheels 2>/dev/null)

FROM ${BASE}
RUN (command -v curl && command -v ps) \
 || (apt-get update \
     && apt-get install -y --no-install-recommends ca-certificates curl procps \
     && rm -rf /var/lib/apt/lists/*)
# Official images ship the standard library without bytecode, which a read-only root could never add.
RUN python3 -m compileall -q -x '/(test|tests|site-packages)/' "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')" || true
COPY --from=packages /opt/runtime /opt/runtime
