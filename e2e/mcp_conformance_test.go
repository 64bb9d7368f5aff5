package e2e

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"testing"

	"github.com/countersign-dev/countersign/e2e/internal/rig"
	"github.com/countersign-dev/countersign/internal/testtools"
)

var applicableScenarios = []string{
	"dns-rebinding-protection", "json-schema-2020-12", "ping", "server-initialize", "server-sse-multiple-streams", "tools-list",
	"tools-call-audio", "tools-call-embedded-resource", "tools-call-error", "tools-call-image", "tools-call-mixed-content", "tools-call-simple-text",
}

// notOffered matches the other scenarios; docs/mcp.md gives the reasons.
var notOffered = regexp.MustCompile(`^(resources-|prompts-|completion-|logging-|elicitation-|server-sse-polling$|tools-call-(with-logging|with-progress|sampling|elicitation)$)`)

func TestMCPConformance(t *testing.T) {
	t.Parallel()
	const (
		text     = `{"type":"text","text":"Some text."}`
		image    = `{"type":"image","mimeType":"image/png","data":"iVBORw0KGgo="}`
		resource = `{"type":"resource","resource":{"uri":"test://resource","mimeType":"text/plain","text":"Embedded."}}`
	)
	s := newForMCP(t)
	crm := addScriptedServer(t, s, `{"name":"json_schema_2020_12_tool","description":"A tool.","inputSchema":{
		"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","$defs":{"address":{"type":"object"}},
		"properties":{"address":{"$ref":"#/$defs/address"}},"additionalProperties":false}}`)
	crm.results = map[string]string{
		"test_simple_text":            `{"content":[` + text + `]}`,
		"test_image_content":          `{"content":[` + image + `]}`,
		"test_audio_content":          `{"content":[{"type":"audio","mimeType":"audio/wav","data":"UklGRg=="}]}`,
		"test_embedded_resource":      `{"content":[` + resource + `]}`,
		"test_multiple_content_types": `{"content":[` + text + "," + image + "," + resource + `]}`,
		"test_error_handling":         `{"isError":true,"content":[` + text + `]}`,
	}
	for name := range crm.results {
		crm.tools = append(crm.tools, simpleTool(name))
	}
	s.Config.Times["wait"] = "25s"
	s.SetRules(allowTools)
	startWithUpstreams(t, s)

	// The suite has no way to send a token. All else, Host too, arrives as it was sent.
	front := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: s.At.Agents})
		r.Out.Host = r.In.Host
		r.Out.Header.Set("Authorization", "Bearer "+rig.Token("bot"))
	}})
	defer front.Close()
	suite := testtools.Node(t, "e2e/js", "node_modules/@modelcontextprotocol/conformance/dist/index.js")
	suite.Args = append(suite.Args, "server", "--suite", "all", "--url", front.URL+"/mcp/crm")
	// It exits with 1 for the scenarios that do not apply.
	output, _ := suite.CombinedOutput()

	var passed []string
	for _, line := range regexp.MustCompile(`(?m)^\S+ (\S+): (\d+) passed, (\d+) failed$`).FindAllStringSubmatch(string(output), -1) {
		switch name := line[1]; {
		case notOffered.MatchString(name):
		case line[2] == "0" || line[3] != "0":
			t.Error(line[0])
		default:
			passed = append(passed, name)
		}
	}
	equal(t, "what passed", slices.Sorted(slices.Values(passed)), slices.Sorted(slices.Values(applicableScenarios)))
	equal(t, "the calls received", len(crm.received()), len(crm.results))
	if t.Failed() {
		t.Log(string(output))
	}
}
