package bind_test

import (
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/internal/bind"
	"github.com/idemgen/idemgen/runtime/internal/codec"
)

func TestHeaderListIsSplitUnlessItIsOneValue(t *testing.T) {
	type request struct {
		Shards []int        `header:"Shards"`
		Hosts  []netip.Addr `header:"Hosts"`
		Names  []string     `header:"Names"`
		Count  int          `header:"Count"`
	}
	b, err := bind.New(reflect.TypeFor[request](), codec.Codec{}, false)
	if err != nil {
		t.Fatal(err)
	}
	for want, header := range map[string]http.Header{
		`[1 2 3 4]`:             {"Shards": {"1,2", "3 ,\t, 4"}},
		`[::1 127.0.0.1]`:       {"Hosts": {"::1, 127.0.0.1"}},
		`["Doe, Jane" "a,b"]`:   {"Names": {"Doe, Jane", "a,b"}},
		`count 5`:               {"Count": {"5, 5"}},
		`with different values`: {"Count": {"5, 6"}},
		`got "x"`:               {"Shards": {"1,x"}},
		`got ","`:               {"Shards": {","}},
	} {
		var req request
		err := b.Bind(reflect.ValueOf(&req), nil, &http.Request{Header: header})
		if got := fmt.Sprintf("%v %v %q count %d %v", req.Shards, req.Hosts, req.Names, req.Count, err); !strings.Contains(got, want) {
			t.Errorf("%v: got %s, want %s", header, got, want)
		}
	}
}
