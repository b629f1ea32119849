# Untested in a container engine. e2e/docs checks its settings against the real
# program, and e2e/release its build command.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# With .git, from which the program gets its version.
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/cubby ./cmd/cubby

FROM alpine:3.22
RUN adduser -D -u 10001 -h /var/lib/cubby cubby
COPY --from=build /out/cubby /usr/bin/cubby
USER 10001
# The data folder is ./cubby-data. CUBBY_DATA is left unset, since it would bar CUBBY_STORE.
WORKDIR /var/lib/cubby
VOLUME /var/lib/cubby
# On these addresses the broker does not start without CUBBY_ROOT_SECRET.
ENV CUBBY_HTTP=:8080 CUBBY_GRPC=:8081 CUBBY_MQTT=:1883
EXPOSE 8080 8081 1883
ENTRYPOINT ["cubby"]
CMD ["serve"]
