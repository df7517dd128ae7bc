# Any Linux image with glibc, Python 3.11 and its venv module.
ARG BASE=docker.io/library/python:3.11-slim-bookworm
FROM ${BASE}

# Empty to take the CPU build of PyTorch from wherever pip is configured to look.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/outsample/bin:$PATH
COPY requirements.lock /opt/requirements.lock
RUN python3 -m venv /opt/outsample \
    && pip install --no-cache-dir --no-deps ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} \
        --constraint /opt/requirements.lock torch \
    && pip install --no-cache-dir --no-deps --requirement /opt/requirements.lock \
    && pip check

# The lock has xgboost-cpu in place of xgboost, which would bring CUDA.
COPY . /opt/source
RUN pip install --no-cache-dir --no-deps --no-build-isolation /opt/source \
    && useradd --create-home --uid 1000 outsample \
    && install --directory --mode 1777 /work

# Under /tmp, so that the image also runs as any other user.
ENV OUTSAMPLE_CACHE=/tmp/outsample
USER 1000
WORKDIR /work
ENTRYPOINT ["outsample"]
CMD ["run"]
