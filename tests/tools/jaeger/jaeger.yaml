# Jaeger on loopback only, with spans in memory and no telemetry of its own.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:${env:JAEGER_GRPC_PORT:-14317}
      http:
        endpoint: 127.0.0.1:${env:JAEGER_HTTP_PORT:-14318}

exporters:
  jaeger_storage_exporter:
    trace_storage: memory

extensions:
  jaeger_storage:
    backends:
      memory:
        memory:
          max_traces: 100000
  jaeger_query:
    storage:
      traces: memory
    enable_tracing: false
    http:
      endpoint: 127.0.0.1:${env:JAEGER_QUERY_PORT:-16686}
    grpc:
      endpoint: 127.0.0.1:${env:JAEGER_QUERY_GRPC_PORT:-16685}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
