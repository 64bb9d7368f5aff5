package telemetry

import (
	"cmp"
	"net/http"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Requests counts and traces what next serves. doorOf gives one of a few fixed
// names, or "" for a request that is not to be reported.
func (r *Reporter) Requests(doorOf func(*http.Request) string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		door := doorOf(request)
		if door == "" {
			next.ServeHTTP(w, request)
			return
		}
		answer := &statusWriter{ResponseWriter: w}
		if r.tracer != nil {
			// Not tracestate, which is the caller's own text.
			parent := propagation.TraceContext{}.Extract(request.Context(), propagation.MapCarrier{"traceparent": request.Header.Get("Traceparent")})
			ctx, span := r.tracer.Start(parent, door, trace.WithSpanKind(trace.SpanKindServer))
			request = request.WithContext(ctx)
			defer func() {
				if span.SetAttributes(attribute.Int("http.response.status_code", answer.final())); answer.final() >= http.StatusInternalServerError {
					span.SetStatus(codes.Error, "")
				}
				span.End()
			}()
		}
		// Deferred, since a handler breaks off an answer by panicking.
		defer func() { r.requests.WithLabelValues(door, strconv.Itoa(answer.final())).Inc() }()
		next.ServeHTTP(answer, request)
	})
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	if w.status < http.StatusOK {
		w.status = status
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) final() int { return cmp.Or(w.status, http.StatusOK) }

// Unwrap is for [http.ResponseController].
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
