# Any image with Python 3.11 or later, its venv module and a shell.
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
ENV PIP_NO_CACHE_DIR=1
COPY requirements.txt requirements-dev.txt ./
# pip and the build backend stay in this stage.
RUN python3 -m venv /tools \
 && /tools/bin/pip install --constraint requirements-dev.txt hatchling \
 && python3 -m venv --without-pip /opt/dnssource \
 && /tools/bin/pip --python /opt/dnssource/bin/python install --no-compile --require-hashes -r requirements.txt
COPY pyproject.toml README.md LICENSE ./
COPY dnssource dnssource
RUN /tools/bin/hatchling build --target wheel \
 && /tools/bin/pip --python /opt/dnssource/bin/python install --no-compile --no-deps dist/*.whl

FROM ${BASE}
COPY --from=build /opt/dnssource /opt/dnssource
# Python cannot keep bytecode on a read-only root, and external-dns waits only about 4 s for its provider.
# Python's own images come without the standard library's bytecode too.
RUN python3 -m compileall -q -j 0 --invalidation-mode unchecked-hash -x '/(test|lib2to3)/' \
    /opt/dnssource "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
ENV PATH=/opt/dnssource/bin:$PATH
# A number, so that the kubelet can check runAsNonRoot. It is external-dns's user too.
USER 65532:65532
EXPOSE 8080 1053/tcp 1053/udp
ENTRYPOINT ["dnssource"]
CMD ["serve"]
