package middleware_test

import (
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

// multi returns a multipart request. Each part is its headers and content.
func multi(subtype, boundary string, parts ...string) *http.Request {
	var body string
	for _, p := range parts {
		body += "--" + boundary + "\r\n" + p + "\r\n"
	}
	return post("multipart/"+subtype+"; boundary="+boundary, body+"--"+boundary+"--\r\n")
}

func upload(parts ...string) *http.Request { return multi("form-data", "aaa", parts...) }

func field(name, value string) string {
	return `Content-Disposition: form-data; name="` + name + "\"\r\n\r\n" + value
}

func file(name, contentType, content string) string {
	return `Content-Disposition: form-data; name="file"; filename="` + name + "\"\r\nContent-Type: " + contentType + "\r\n\r\n" + content
}

func with(r *http.Request, name, value string) *http.Request {
	r.Header.Set(name, value)
	return r
}

func checkPairs(t *testing.T, second string, pairs map[string][2]*http.Request) {
	for name, pair := range pairs {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, transactional, global)
			want(t, f.protect(echo), pair[0], "200")
			want(t, f.protect(echo), pair[1], second)
			f.wantCounts(1, 1)
		})
	}
}

func TestSameContentIsARetry(t *testing.T) {
	tea := file("a.txt", "text/plain", "tea")
	checkPairs(t, "200 again", map[string][2]*http.Request{
		"member order":        {post(jsonType, `{"a":1,"b":[{"a":2,"b":3}]}`), post(jsonType, `{"b":[{"b":3,"a":2}],"a":1}`)},
		"spacing and escapes": {post(jsonType, `{"a":"é"}`), post(jsonType, "\uFEFF{ \"a\":\r\n\"\\u00e9\" }\r\n")},
		"charset":             {order(), post("Application/JSON; charset=utf-8", `{"amount":5}`)},
		"identity encoding":   {order(), with(order(), "Content-Encoding", "identity")},
		"other headers":       {order(), with(order(), "X-Request-Id", "2")},
		"JSON suffix":         {post("application/merge-patch+json", `{"a":1,"b":2}`), post("application/merge-patch+json", `{"b":2,"a":1}`)},
		"JSON from curl -d":   {post(formType, `{"a":"100%","b":2}`), post(formType, `{"b":2,"a":"100%"}`)},
		"JSON with no type":   {post("", `{"a":1,"b":2}`), post("", `{"b":2,"a":1}`)},
		"form":                {post(formType, "a=x+y&b%5Bc%5D=2"), post(formType, "b[c]=2&a=x%20y")},
		"query order":         {request("POST /o?a=1&b=2", "", ""), request("POST /o?b=2&a=1", "", "")},
		"boundary and order":  {upload(field("a", "1"), tea), multi("form-data", "bbb", tea, field("a", "1"))},
		"mixed boundary":      {multi("mixed", "aaa", "\r\n1", "\r\n2"), multi("mixed", "bbb", "\r\n1", "\r\n2")},
		"bytes":               {post("image/png", "\x89PNG"), post("image/png", "\x89PNG")},
		"no body":             {post("", ""), post(jsonType, "")},
	})
}

func TestAnyChangeIsKeyReused(t *testing.T) {
	tea := file("a.txt", "text/plain", "tea")
	checkPairs(t, "422 key-reused", map[string][2]*http.Request{
		"method":          {request("POST /o", "", ""), request("DELETE /o", "", "")},
		"path":            {request("POST /o/1", "", ""), request("POST /o/2", "", "")},
		"escaped slash":   {request("POST /o/a/b", "", ""), request("POST /o/a%2Fb", "", "")},
		"query value":     {request("POST /o?a=1", "", ""), request("POST /o?a=2", "", "")},
		"query flag":      {request("POST /o?dry_run", "", ""), request("POST /o", "", "")},
		"query or form":   {request("POST /o?a=1", formType, "b=2"), request("POST /o?b=2", formType, "a=1")},
		"JSON value":      {order(), post(jsonType, `{"amount":6}`)},
		"JSON type":       {order(), post(jsonType, `{"amount":"5"}`)},
		"JSON zero":       {post(jsonType, `{"a":0}`), post(jsonType, `{}`)},
		"JSON null":       {post(jsonType, `null`), post(jsonType, ``)},
		"array order":     {post(jsonType, `[1,2]`), post(jsonType, `[2,1]`)},
		"large integer":   {post(jsonType, `9007199254740992`), post(jsonType, `9007199254740993`)},
		"repeated member": {post(jsonType, `[1e999,{"a":{"x":1},"a":{"y":2}}]`), post(jsonType, `[1e999,{"a":{"x":9},"a":{"y":2}}]`)},
		"media type":      {post(formType, `{"amount":5}`), order()},
		"form value":      {post(formType, "a=1"), post(formType, "a=2")},
		"form blank":      {post(formType, "a=1&b="), post(formType, "a=1")},
		"form list order": {post(formType, "a=1&a=2"), post(formType, "a=2&a=1")},
		"form framing":    {post(formType, "a=1&a=23"), post(formType, "a=12&a=3")},
		"form bytes":      {post(formType, "a=%ff"), post(formType, "a=%fe")},
		"part value":      {upload(field("a", "1")), upload(field("a", "2"))},
		"part name":       {upload(field("a", "1")), upload(field("b", "1"))},
		"part repeated":   {upload(tea), upload(tea, tea)},
		"file content":    {upload(tea), upload(file("a.txt", "text/plain", "tee"))},
		"file name":       {upload(tea), upload(file("b.txt", "text/plain", "tea"))},
		"file folder":     {upload(tea), upload(file("b/a.txt", "text/plain", "tea"))},
		"file type":       {upload(tea), upload(file("a.txt", "text/csv", "tea"))},
		"mixed order":     {multi("mixed", "aaa", "\r\n1", "\r\n2"), multi("mixed", "aaa", "\r\n2", "\r\n1")},
		"bytes":           {post("image/png", "\x89\xff"), post("image/png", "\x89\xfe")},
		"encoding":        {with(post(jsonType, "\x1f"), "Content-Encoding", "gzip"), with(post(jsonType, "\x1f"), "Content-Encoding", "br")},
	})
}

func TestStrippedPrefixStillCounts(t *testing.T) {
	f := setUp(t, leased, global)
	refunds, charges := http.StripPrefix("/refunds", f.protect(echo)), http.StripPrefix("/charges", f.protect(echo))
	want(t, charges, request("POST /charges/7", "", ""), "200")
	want(t, charges, request("POST /charges/7", "", ""), "200 again")
	want(t, refunds, request("POST /refunds/7", "", ""), "422 key-reused")
	f.wantCounts(1, 1)
}

func TestMalformedRequestDoesNotUseUpTheKey(t *testing.T) {
	f := setUp(t, leased, global)
	for cause, r := range map[string]*http.Request{
		"not valid JSON":            post(jsonType, `{"amount":`),
		"after top-level value":     post(jsonType, `{} {}`),
		"not valid UTF-8":           post(jsonType, "\"\xff\""),
		"invalid URL escape":        post(formType, "a=%zz"),
		"query string is malformed": request("POST /orders?a=%zz", "", ""),
		"boundary is empty":         post("multipart/form-data", "x"),
		"unexpected EOF":            post("multipart/form-data; boundary=b", "--b\r\n"+field("a", "cut short")),
	} {
		if w := want(t, f.protect(echo), r, "400 request-invalid"); !strings.Contains(w.Body.String(), cause) {
			t.Errorf("%s lacks %q", w.Body, cause)
		}
	}
	want(t, f.protect(echo), post("text/plain", strings.Repeat("x", 1<<20+1)), "413 request-too-large")
	want(t, f.protect(echo), order(), "200")
	f.wantCounts(1, 1)
}

func TestHandlerReadsTheBodyAsUsual(t *testing.T) {
	formValue := func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.FormValue("a")) }
	for _, tt := range []struct {
		r       *http.Request
		handler http.HandlerFunc
		answer  string
	}{
		{post(jsonType, "{ \"b\": 1, \"a\": 2 }\n"), echo, "{ \"b\": 1, \"a\": 2 }\n"},
		{post(jsonType, "\uFEFF{}"), echo, "{}"},
		{post(formType, "a=x+y"), formValue, "x y"},
		{upload(field("a", "1")), formValue, "1"},
	} {
		if w := want(t, setUp(t, leased, global).protect(tt.handler), tt.r, "200"); w.Body.String() != tt.answer {
			t.Errorf("the handler read %q, want %q", w.Body, tt.answer)
		}
	}
}

func TestBodyConsumedOutsideIsRefused(t *testing.T) {
	readAll := func(r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }
	parseForm := func(r *http.Request) { _ = r.FormValue("a") }
	decode := func(r *http.Request) {
		_ = json.NewDecoder(io.LimitReader(r.Body, int64(len(`{"a":1}`)))).Decode(new(json.RawMessage))
	}
	for name, tt := range map[string]struct {
		r       func() *http.Request
		consume func(*http.Request)
	}{
		"read":              {order, readAll},
		"form":              {func() *http.Request { return post(formType, "a=1") }, parseForm},
		"multipart":         {func() *http.Request { return upload(field("a", "1")) }, parseForm},
		"all but a newline": {func() *http.Request { return post(formType, "{\"a\":1}\n") }, decode},
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t, leased, global)
			for _, length := range []int64{tt.r().ContentLength, -1} {
				r := tt.r()
				r.ContentLength = length
				tt.consume(r)
				f.log.Reset()
				if told := serve(f.protect(echo), r).Body.String() + f.log.String(); !strings.Contains(told, "put it back") {
					t.Errorf("with length %d, the answer and log are %s", length, told)
				}
			}
			f.wantCounts(0, 0)
			want(t, f.protect(echo), tt.r(), "200")
		})
	}
}

// Hashes are stored. If this fails, a deploy would refuse every retry in flight.
func TestStoredHashesDoNotChange(t *testing.T) {
	for golden, r := range map[string]*http.Request{
		"7b2fe6775b9a2ccf4a76be2cf1d92ad42050b8c9e1ce1a1a738e83261895a3e5": request("POST /orders/7?notify=1", jsonType, `{"amount":500,"items":["tea"]}`),
		"303a33e4eb21f113df18eddadf5f48ef1192e7bec6d6b91e5c8473c28ed238b5": post(formType, "amount=500&item=tea"),
		"656c66ed11ff4d2e325014bb719ec004890db5acc5424ab93edafceb633b8219": upload(field("a", "1"), file("a.txt", "text/plain", "tea")),
		"396b292fdff78f4d9ecc09ffa8357d2f4247ef0da2dfa5f1c3af95be57380d59": post("text/plain", "tea"),
	} {
		f := setUp(t, leased, global)
		want(t, f.protect(echo), r, "200")
		view, err := f.store.Get(t.Context(), idempotent.ID{Scope: "*", Key: "k"})
		must(t, err)
		if got := hex.EncodeToString(view.Record.Hash); got != "029f84b1621b4100"+golden { // the digests are those of version 1
			t.Errorf("the hash is %s, want %s", got, golden)
		}
	}
}
