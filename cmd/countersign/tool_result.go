package main

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"strings"
)

// A toolResult is the part of a result that only an MCP target has.
type toolResult struct {
	Content    []jsontext.Value `json:"content"`
	Structured jsontext.Value   `json:"structuredContent"`
	IsError    bool             `json:"isError"`
}

// output gives each piece of content a line: text as it is, and anything else as its JSON.
func (t *toolResult) output() string {
	if len(t.Content) == 0 && t.Structured != nil {
		return string(t.Structured) + "\n"
	}
	var out strings.Builder
	for _, piece := range t.Content {
		var content struct {
			Type string `json:"type"`
			Text string `json:"text"`
		}
		if json.Unmarshal(piece, &content) != nil || content.Type != "text" {
			content.Text = string(piece)
		}
		out.WriteString(strings.TrimSuffix(content.Text, "\n") + "\n")
	}
	return out.String()
}
