package httpx

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
)

// MaxContent is the most of a compressed body's content that is kept in memory. The
// middleware's hashes depend on it, so it never changes.
const MaxContent = 1 << 20

// Decompressor returns the content of a body, given its Content-Encoding in lower case.
func Decompressor(coding string, body []byte) (io.Reader, error) {
	switch coding {
	case "gzip", "x-gzip":
		return gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		if r, err := zlib.NewReader(bytes.NewReader(body)); err == nil {
			return r, nil
		}
		return flate.NewReader(bytes.NewReader(body)), nil // some clients leave out the zlib frame
	}
	return nil, errors.ErrUnsupported
}
