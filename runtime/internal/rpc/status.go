package rpc

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

const (
	// statusMember is the extension of a Problem that holds a google.rpc.Status, in base64.
	statusMember = "grpc-status"
	// domain marks the ErrorInfo of a status that was made from a Problem.
	domain = "idemgen"
)

// A meaning is what a code says about a method's effects, and to an HTTP client.
type meaning struct {
	end    machine.End
	status int
}

// meanings lacks the codes that are an uncertain 500.
var meanings = map[code.Code]meaning{
	code.Code_INVALID_ARGUMENT:    {machine.Failed, http.StatusBadRequest},
	code.Code_FAILED_PRECONDITION: {machine.Failed, http.StatusBadRequest},
	code.Code_OUT_OF_RANGE:        {machine.Failed, http.StatusBadRequest},
	code.Code_NOT_FOUND:           {machine.Failed, http.StatusNotFound},
	code.Code_ALREADY_EXISTS:      {machine.Failed, http.StatusConflict},
	code.Code_UNAUTHENTICATED:     {machine.Retry, http.StatusUnauthorized},
	code.Code_PERMISSION_DENIED:   {machine.Retry, http.StatusForbidden},
	code.Code_RESOURCE_EXHAUSTED:  {machine.Retry, http.StatusTooManyRequests},
	code.Code_UNIMPLEMENTED:       {machine.Retry, http.StatusNotImplemented},
	code.Code_ABORTED:             {machine.Retry, http.StatusServiceUnavailable},
	code.Code_UNAVAILABLE:         {machine.Uncertain, http.StatusServiceUnavailable},
	code.Code_DEADLINE_EXCEEDED:   {machine.Uncertain, http.StatusGatewayTimeout},
}

// Read is the body of [problem.StatusReader.Read]. It changes s. remote says that s is
// known to be another service's. No library says for certain that one is not, so only
// [problem.OwnStatus] lets a method run again that must not run twice.
func Read(s *spb.Status, remote bool) problem.Status {
	if s.GetCode() == int32(code.Code_OK) {
		return nil
	}
	return func(run problem.Run, own bool) (*problem.Problem, machine.End) {
		p, end := problemOf(s)
		switch {
		case own:
		case remote || reasonOf(s) != "" || run.CalledRPC && run.Leased:
			return nil, machine.Uncertain
		case end == machine.Uncertain:
			p.Detail, p.Extensions = "", nil // a client's failure to connect names the address
		case run.CalledRPC:
			end = machine.Uncertain
		case end == machine.Retry && run.RunsOnce:
			p.Status, p.Title, end = http.StatusConflict, http.StatusText(http.StatusConflict), machine.Failed
		}
		return p, end
	}
}

// problemOf returns the answer that s stands for, and what it means if it is the method's own.
func problemOf(s *spb.Status) (*problem.Problem, machine.End) {
	s.Message = strings.ToValidUTF8(s.GetMessage(), "\uFFFD")
	wire, _ := proto.Marshal(s) // only a type's URL could be invalid, and the code and message remain
	c := code.Code(s.GetCode())
	return problem.Filled(&problem.Problem{
		Status: meanings[c].status, Code: strings.ToLower(strings.ReplaceAll(c.String(), "_", "-")), Detail: s.GetMessage(),
		Extensions: map[string]any{statusMember: base64.StdEncoding.EncodeToString(wire)},
	}), meanings[c].end
}

func reason(problemCode string) string {
	return strings.ToUpper(strings.ReplaceAll(problemCode, "-", "_"))
}

// reasonOf returns "" unless s was made from a Problem.
func reasonOf(s *spb.Status) string {
	for _, detail := range s.GetDetails() {
		if info := new(errdetails.ErrorInfo); detail.UnmarshalTo(info) == nil && info.GetDomain() == domain {
			return info.GetReason()
		}
	}
	return ""
}

// Status returns what a client is told about err. That is never the text of an error
// that is neither a Problem nor a status.
func Status(err error) *spb.Status {
	p, ok := errors.AsType[*problem.Problem](err)
	if !ok {
		p, _ = new(problem.Table).Classify(err, problem.Run{})
	}
	p = problem.Filled(p)
	encoded, _ := p.Extensions[statusMember].(string)
	wire, _ := base64.StdEncoding.DecodeString(encoded)
	if s := new(spb.Status); proto.Unmarshal(wire, s) == nil && s.GetCode() != 0 {
		return s
	}
	s := &spb.Status{Code: int32(codeOf(p)), Message: strings.ToValidUTF8(p.Code+": "+cmp.Or(p.Detail, p.Title), "\uFFFD")}
	if info, err := anypb.New(&errdetails.ErrorInfo{Domain: domain, Reason: reason(p.Code), Metadata: metadataOf(p)}); err == nil {
		s.Details = []*anypb.Any{info}
	}
	return s
}

// metadataOf has each extension that is a string as it is, and any other as JSON.
func metadataOf(p *problem.Problem) map[string]string {
	var sent problem.Problem
	data, _ := problem.Encode(p) // the wrapper has logged what is left out
	_ = sent.UnmarshalJSON(data)
	metadata := map[string]string{}
	for name, value := range sent.Extensions {
		text, ok := value.(string)
		if !ok {
			data, _ := json.Marshal(value) // it was JSON
			text = string(data)
		}
		metadata[name] = text
	}
	return metadata
}

var codes = map[int]code.Code{
	http.StatusBadRequest:         code.Code_INVALID_ARGUMENT,
	http.StatusUnauthorized:       code.Code_UNAUTHENTICATED,
	http.StatusForbidden:          code.Code_PERMISSION_DENIED,
	http.StatusNotFound:           code.Code_NOT_FOUND,
	http.StatusRequestTimeout:     code.Code_DEADLINE_EXCEEDED,
	http.StatusTooEarly:           code.Code_UNAVAILABLE,
	http.StatusTooManyRequests:    code.Code_RESOURCE_EXHAUSTED,
	http.StatusNotImplemented:     code.Code_UNIMPLEMENTED,
	http.StatusServiceUnavailable: code.Code_UNAVAILABLE,
	http.StatusGatewayTimeout:     code.Code_DEADLINE_EXCEEDED,
}

func codeOf(p *problem.Problem) code.Code {
	// A status keeps only its code's name if it is too large, or its text is not for the client.
	if c := code.Code(code.Code_value[reason(p.Code)]); c != code.Code_OK && p.Status == cmp.Or(meanings[c].status, http.StatusInternalServerError) {
		return c
	}
	switch c, ok := codes[p.Status]; {
	case problem.Refuses(p, contract.InProgress):
		return code.Code_ABORTED
	case problem.Refuses(p, contract.KeyReused):
		return code.Code_INVALID_ARGUMENT
	case problem.Refuses(p, contract.OutcomeUnknown):
		return code.Code_UNKNOWN
	case ok:
		return c
	case p.Status < http.StatusInternalServerError:
		return code.Code_FAILED_PRECONDITION
	}
	return code.Code_INTERNAL
}
