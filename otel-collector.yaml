# An OpenTelemetry Collector that takes spans from Wavetrail and passes them to Jaeger.
# docs/jaeger.md has the commands that start both, and the variables used here.

receivers:
  otlp:
    protocols:
      # Loopback, because spans hold state. Inside a container, set COLLECTOR_HOST=0.0.0.0.
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_GRPC_PORT:-4317}
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_HTTP_PORT:-4318}

processors:
  # Near the limit, requests are refused and their senders try again.
  memory_limiter:
    check_interval: 1s
    limit_mib: 512
    spike_limit_mib: 128

exporters:
  otlp:
    endpoint: ${env:JAEGER_ENDPOINT:-127.0.0.1:14317}
    tls:
      insecure: true
    sending_queue:
      sizer: bytes
      queue_size: 134217728 # 128 MiB
      block_on_overflow: true
      # State diffs vary widely in size, and Jaeger refuses a request over 4 MiB. So batch by bytes, not spans.
      batch:
        sizer: bytes
        min_size: 1048576 # 1 MiB
        max_size: 3145728 # 3 MiB
        flush_timeout: 200ms

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp]
  telemetry:
    metrics:
      level: none # Otherwise the Collector also listens on port 8888.
