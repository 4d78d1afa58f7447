FROM python:3.13-slim
COPY pyproject.toml constraints.txt README.md /source/
COPY operator /source/operator
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -r /source
# That user has no home, and the Kubernetes client asks for one as it is imported.
ENV HOME=/
USER 65532
ENTRYPOINT ["berth"]
CMD ["run", "--listen=:8080"]
