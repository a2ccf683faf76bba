package middleware

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/internal/httpx"
	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

// A Request is an HTTP request in the form that is hashed. It is what an
// authorizer finds in Access.Request. At most one of the body's forms is set.
type Request struct {
	HTTP *http.Request `idempotent:"-"` // its body has been read

	Method string `json:"method"`
	Path   string `json:"path"`
	// SentPath is the path that the client sent, if something outside, such as
	// [http.StripPrefix], has changed it.
	SentPath string     `json:"sent_path"`
	Query    url.Values `json:"query"`

	Type  string            `json:"type"` // of the body, without parameters
	JSON  json.RawMessage   `json:"json"`
	Form  url.Values        `json:"form"`
	Parts map[string][]Part `json:"parts"` // by form name
	Other []byte            `json:"other"`

	body    []byte
	content reqhash.StandIn // the request with its body decompressed
}

// A Part is one value of a multipart body.
type Part struct {
	Header textproto.MIMEHeader `json:"header"`
	SHA256 []byte               `json:"sha256"`
}

// Decode reads r. Generated code calls it. It refuses a body that is not what its
// Content-Type says, so that such a request does not use up its key.
func Decode(r *http.Request) (Request, error) {
	req := Request{HTTP: r, Method: r.Method, Path: r.URL.EscapedPath()}
	if sent, err := url.ParseRequestURI(r.RequestURI); err == nil && sent.EscapedPath() != req.Path {
		req.SentPath = sent.EscapedPath()
	}
	var err error
	if req.Query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return req, fmt.Errorf("the query string is malformed: %w", err)
	}
	if req.body, err = io.ReadAll(r.Body); err != nil || len(req.body) == 0 {
		return req, err
	}
	err = req.canonicalise(r.Header)
	return req, err
}

func (req *Request) canonicalise(h http.Header) (err error) {
	media, params, _ := mime.ParseMediaType(h.Get("Content-Type"))
	text := bytes.TrimPrefix(req.body, []byte("\uFEFF"))
	saysJSON := media == "application/json" || strings.HasSuffix(media, "+json")
	saysForm := media == "application/x-www-form-urlencoded"
	req.Type = media
	switch coding := strings.ToLower(h.Get("Content-Encoding")); {
	case coding != "" && coding != "identity":
		req.Other, req.Type = req.body, media+" "+coding
		req.decompress(coding, h.Get("Content-Type"))
	// curl -d calls JSON a form, and many handlers read it as JSON all the same.
	case (saysJSON || saysForm || media == "") && utf8.Valid(text) && json.Valid(text):
		req.JSON, req.body = text, text
	case saysJSON && !utf8.Valid(text):
		return errors.New("the body is not valid UTF-8")
	case saysJSON:
		return fmt.Errorf("the body is not valid JSON: %w", json.Unmarshal(text, new(json.RawMessage)))
	case saysForm:
		req.Form, err = url.ParseQuery(string(req.body))
	case strings.HasPrefix(media, "multipart/"):
		req.Parts, err = parts(multipart.NewReader(bytes.NewReader(req.body), params["boundary"]))
	default:
		req.Other = req.body
	}
	if err != nil {
		return fmt.Errorf("the body is not valid %s: %w", media, err)
	}
	return nil
}

// A compressed body is compared as a plain one is up to maxParsed bytes of content,
// by the bytes of its content up to maxExpanded, and as it was sent beyond that.
// Hashes depend on both numbers, so they never change.
const (
	maxParsed   = httpx.MaxContent
	maxExpanded = 32 << 20
)

// decompress leaves a body that it cannot read to be hashed as it was sent. The
// handler always gets it so.
func (req *Request) decompress(coding, contentType string) {
	r, err := httpx.Decompressor(coding, req.body)
	if err != nil {
		return
	}
	sum := sha256.New()
	r = io.TeeReader(r, sum)
	start, err := io.ReadAll(io.LimitReader(r, maxParsed))
	more, moreErr := io.Copy(io.Discard, io.LimitReader(r, maxExpanded-maxParsed+1))
	if err != nil || moreErr != nil || more > maxExpanded-maxParsed {
		return
	}
	plain := Request{Method: req.Method, Path: req.Path, SentPath: req.SentPath, Query: req.Query, body: start}
	if more > 0 || plain.canonicalise(http.Header{"Content-Type": {contentType}}) != nil {
		media, _, _ := strings.Cut(req.Type, " ")
		plain.Type, plain.Other = media+"\nsha256", sum.Sum(nil) // no header can say this
	}
	req.content.Request = &plain
}

func parts(r *multipart.Reader) (map[string][]Part, error) {
	all := map[string][]Part{}
	for {
		p, err := r.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped EOF is a body that ends too soon
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(p)
		if err != nil {
			return nil, err
		}
		sum := sha256.Sum256(content)
		all[p.FormName()] = append(all[p.FormName()], Part{p.Header, sum[:]})
	}
}
