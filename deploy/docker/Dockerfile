# Untested: no container engine runs in this project's CI.
# From the top of the source tree: docker build -f deploy/docker/Dockerfile -t replagent .

# For PostgreSQL, add --build-arg BASE=postgres:18, whose pg_dump the agent needs.
ARG BASE=gcr.io/distroless/static-debian12

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /replagent ./cmd/replagent

FROM ${BASE}
COPY --from=build /replagent /usr/bin/replagent
USER 65532:65532
EXPOSE 7400 7401
STOPSIGNAL SIGTERM
ENTRYPOINT ["/usr/bin/replagent"]
CMD ["run"]
