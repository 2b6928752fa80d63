FROM python:3.13-slim AS build
RUN python -m venv /opt/needrate
COPY . /source
RUN /opt/needrate/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[train,schemas,aws]'
# Kernels are compiled for a level that servers share, so that they also fit the machine that runs
# the image. On Arm, or on x86 from before 2015, build with --build-arg CPU=generic.
ARG CPU=x86-64-v3
RUN NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES= /opt/needrate/bin/needrate warm

FROM python:3.13-slim
COPY --from=build /opt/needrate /opt/needrate
RUN useradd --create-home --uid 10001 needrate
USER 10001
WORKDIR /home/needrate
ARG CPU=x86-64-v3
ENV PATH=/opt/needrate/bin:$PATH NUMBA_CPU_NAME=$CPU NUMBA_CPU_FEATURES=
ENTRYPOINT ["needrate"]
CMD ["--help"]
