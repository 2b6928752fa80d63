FROM python:3.13-slim AS build
RUN python -m venv /opt/needrate
COPY . /source
RUN /opt/needrate/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[train,schemas,aws]'

FROM python:3.13-slim
COPY --from=build /opt/needrate /opt/needrate
RUN useradd --create-home --uid 10001 needrate
USER 10001
WORKDIR /home/needrate
ENV PATH=/opt/needrate/bin:$PATH
ENTRYPOINT ["needrate"]
CMD ["--help"]
