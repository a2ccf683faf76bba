// Package openapi describes routed methods in OpenAPI 3.1.
package openapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// A Document is an OpenAPI file. Its members of type any are the user's: they are
// read from the old file and written back.
type Document struct {
	OpenAPI      string                           `json:"openapi" yaml:"-"`
	Origin       Origin                           `json:"x-idemgen" yaml:"x-idemgen"`
	Info         any                              `json:"info"`
	Servers      any                              `json:"servers,omitempty"`
	Security     any                              `json:"security,omitempty"`
	Tags         any                              `json:"tags,omitempty"`
	ExternalDocs any                              `json:"externalDocs,omitempty" yaml:"externalDocs"`
	Paths        map[string]map[string]*operation `json:"paths" yaml:"-"`
	Components   components                       `json:"components"`
}

// An Origin marks a file as generated.
type Origin struct {
	Note     string   `json:"note"`
	Packages []string `json:"packages"` // their folders, relative to the file
}

type components struct {
	Schemas         map[string]*schema   `json:"schemas" yaml:"-"`
	Responses       map[string]*response `json:"responses,omitempty" yaml:"-"`
	SecuritySchemes any                  `json:"securitySchemes,omitempty" yaml:"securitySchemes"`
}

type operation struct {
	ID          string               `json:"operationId"`
	Tags        []string             `json:"tags"`
	Summary     string               `json:"summary,omitempty"`
	Description string               `json:"description"`
	Idempotency idempotency          `json:"x-idempotency"`
	Parameters  []parameter          `json:"parameters,omitempty"`
	Body        *body                `json:"requestBody,omitempty"`
	Responses   map[string]*response `json:"responses"`
}

type idempotency struct {
	KeyRequired      bool    `json:"keyRequired"`
	RetentionSeconds float64 `json:"retentionSeconds"`
}

type parameter struct {
	Name        string  `json:"name,omitempty"`
	In          string  `json:"in,omitempty"`
	Description string  `json:"description,omitempty"`
	Required    bool    `json:"required,omitempty"`
	Schema      *schema `json:"schema"`
}

type body struct {
	Required bool    `json:"required,omitempty"`
	Content  content `json:"content"`
}

type content map[string]mediaType

type mediaType struct {
	Schema *schema `json:"schema,omitempty"`
}

type response struct {
	Ref         string               `json:"$ref,omitempty"`
	Description string               `json:"description,omitempty"`
	Codes       []string             `json:"x-problem-codes,omitempty"`
	Headers     map[string]parameter `json:"headers,omitempty"`
	Content     content              `json:"content,omitempty"`
}

// Parse reads the user's parts of an earlier file, which may be empty.
func Parse(text []byte) (*Document, error) {
	doc := new(Document)
	if len(bytes.TrimSpace(text)) == 0 {
		return doc, nil
	}
	if !bytes.Contains(text, []byte("x-idemgen")) {
		return nil, errors.New("idemgen did not write this file, and will not overwrite it\n\tname another")
	}
	if err := yaml.Unmarshal(text, doc); err != nil {
		return nil, fmt.Errorf("%w\n\tfix that, or delete the file and with it what you added", err)
	}
	return doc, nil
}

// Encode returns JSON or YAML, as the file's name says.
func (d *Document) Encode(name string) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(d); err != nil || filepath.Ext(name) == ".json" {
		return text.Bytes(), err
	}
	// JSON is YAML, and a tree of nodes keeps its order.
	var tree yaml.Node
	if err := yaml.Unmarshal(text.Bytes(), &tree); err != nil {
		return nil, err
	}
	restyle(&tree)
	text.Reset()
	writer := yaml.NewEncoder(&text)
	writer.SetIndent(2)
	err := errors.Join(writer.Encode(&tree), writer.Close())
	return text.Bytes(), err
}

// restyle lets the encoder choose. Encoding a string anew keeps the quotes on words
// such as "on", which readers of YAML 1.1 would take for a boolean.
func restyle(n *yaml.Node) {
	if n.Style = 0; n.Tag == "!!str" {
		_ = n.Encode(n.Value) // a string always encodes
	}
	for _, child := range n.Content {
		restyle(child)
	}
}
