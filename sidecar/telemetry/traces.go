package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// ExportTraces follows OpenTelemetry's standard variables, and does nothing unless they name an endpoint.
// It must be called before the reporter is used.
func (r *Reporter) ExportTraces(deployment, version string, log *slog.Logger) error {
	variable := func(name string) string {
		return strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
	}
	endpoint := variable("ENDPOINT")
	switch {
	case endpoint == "", strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), os.Getenv("OTEL_TRACES_EXPORTER") == "none":
		return nil
	case variable("PROTOCOL") == "grpc":
		return errors.New("OTEL_EXPORTER_OTLP_PROTOCOL is grpc, and traces go over HTTP; set it to http/protobuf, with the collector's HTTP port, usually 4318")
	case !strings.HasPrefix(endpoint, "http://") && !strings.HasPrefix(endpoint, "https://"):
		// The exporter would go on with an address of its own choosing.
		return errors.New("OTEL_EXPORTER_OTLP_ENDPOINT must begin with http:// or https://, as in http://collector:4318")
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("traces are not being exported", "error", err) }))
	ctx := context.Background()
	self, err := resource.New(ctx, resource.WithHost(), resource.WithAttributes(
		attribute.String("service.name", "countersign"), attribute.String("service.version", version), attribute.String("countersign.deployment", deployment),
	), resource.WithFromEnv())
	if err != nil {
		return fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return fmt.Errorf("exporting traces: %w", err)
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(self))
	r.tracer, r.flush = provider.Tracer("github.com/countersign-dev/countersign"), provider.Shutdown
	return nil
}

// Close gives the last spans a moment to leave.
func (r *Reporter) Close() {
	if r.flush != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = r.flush(ctx) // the error handler has logged it
	}
}

// tracing holds only within a sampled span, so that housekeeping starts no traces.
func (r *Reporter) tracing(ctx context.Context) bool {
	return r.tracer != nil && trace.SpanFromContext(ctx).IsRecording()
}

// step adds a span that has already ended.
func (r *Reporter) step(ctx context.Context, name string, kind trace.SpanKind, began time.Time, failed bool, attributes ...attribute.KeyValue) {
	_, span := r.tracer.Start(ctx, name, trace.WithSpanKind(kind), trace.WithTimestamp(began), trace.WithAttributes(attributes...))
	if failed {
		span.SetStatus(codes.Error, "")
	}
	span.End()
}

// Running begins the span of an approved action's run, which may have no request above it.
func (r *Reporter) Running(ctx context.Context, a *Action) (_ context.Context, end func()) {
	if r == nil || r.tracer == nil {
		return ctx, func() {}
	}
	ctx, span := r.tracer.Start(ctx, "run approved", trace.WithAttributes(a.attributes()...))
	return ctx, func() { span.End() }
}

func (a *Action) attributes() []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.String("countersign.action.id", a.ID), attribute.String("countersign.action.state", a.State),
		attribute.String("countersign.agent", a.Agent), attribute.String("countersign.target", a.Target), attribute.String("countersign.tier", a.tier()),
	}
}
