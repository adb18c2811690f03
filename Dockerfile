FROM python:3.13-slim AS build
WORKDIR /source
COPY requirements/runtime.txt .
RUN python -m venv /opt/inferslo && /opt/inferslo/bin/pip install --no-cache-dir -r runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY src src
RUN /opt/inferslo/bin/pip install --no-cache-dir --no-deps .

FROM python:3.13-slim
COPY --from=build /opt/inferslo /opt/inferslo
RUN install -d -o 65532 -g 65532 /var/lib/inferslo
ENV PATH=/opt/inferslo/bin:$PATH XDG_STATE_HOME=/var/lib PYTHONUNBUFFERED=1
# A number, because Kubernetes cannot check that a name is not root.
USER 65532:65532
VOLUME /var/lib/inferslo
EXPOSE 9821
ENTRYPOINT ["inferslo"]
# Beyond loopback, every call but the health checks needs a token: pass INFERSLO_TOKEN or INFERSLO_TOKEN_FILE.
CMD ["run", "--listen", "0.0.0.0:9821"]
