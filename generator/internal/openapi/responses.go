package openapi

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/internal/contract"
)

const (
	problemName = "Problem"
	problemType = "application/problem+json"
)

func problemSchema() *schema {
	described := func(kind, text string) *schema { return &schema{Type: kinds{kind}, Description: text} }
	return &schema{
		Description: "An error, as in RFC 9457. An operation may add other members.",
		Type:        kinds{"object"},
		Required:    []string{"title", "status", "code"},
		Properties: map[string]*schema{
			"type":   described("string", "A URI for the kind of problem."),
			"title":  described("string", "A summary, for people."),
			"status": described("integer", "The HTTP status."),
			"detail": described("string", "The cause, for people."),
			"code":   described("string", "A stable name for the problem, for programs."),
		},
	}
}

// refusals describes the wrapper's own answers, by status. A method may use such a
// status too, with codes of its own.
func (b *builder) refusals(m *model.Method) map[string]*response {
	all := map[string]*response{}
	// name is that of the component; http.StatusText may change between Go releases.
	add := func(name, meaning string, alike ...*contract.Refusal) {
		status, described := alike[0].Status, problem(meaning)
		for _, r := range alike {
			described.Codes = append(described.Codes, r.Code)
		}
		if status == http.StatusConflict || status == http.StatusServiceUnavailable {
			described.Headers["Retry-After"] = parameter{Description: "Seconds to wait before the retry.", Schema: ofKind("string", "")}
		}
		if m.Plain {
			name, described.Content[anyType] = name+"OrHandler", mediaType{}
		}
		b.doc.Components.Responses[name] = described
		all[strconv.Itoa(status)] = &response{Ref: "#/components/responses/" + name}
	}
	add("Invalid", "The key or the request is not valid. The key is not used up.", contract.KeyMissing, contract.KeyInvalid, contract.RequestInvalid)
	add("Forbidden", "The caller may not do this. The key is not used up.", contract.Forbidden)
	add("InProgress", "A request with this key is still running. Retry with the same key.", contract.InProgress)
	add("NotStored", "The request succeeded earlier, but its response was not kept.", contract.ResponseNotStored)
	add("TooLarge", "The body is too large.", contract.TooLarge)
	add("KeyReused", "The key was used for a different request.", contract.KeyReused)
	add("Failed", "The request failed. After outcome-unknown it may have taken effect: do not repeat it under a new key.", contract.Internal, contract.OutcomeUnknown)
	add("Unavailable", "The request could not be finished now. Retry with the same key.", contract.Unavailable)
	if len(m.Scopes) > 0 {
		add("ScopeMissing", "The caller could not be identified. The key is not used up.", contract.ScopeMissing)
	}
	if !m.Plain && m.Decoder == nil {
		add("NotJSON", "The body is not sent as application/json.", contract.MediaType)
	}
	return all
}

func (b *builder) responses(m *model.Method) map[string]*response {
	all := b.refusals(m)
	if m.Async {
		all[strconv.Itoa(http.StatusAccepted)] = accepted()
	}
	if m.Plain {
		all["default"] = &response{Description: "What the handler wrote.", Headers: replayHeader(), Content: content{anyType: {}}}
		return all
	}
	b.doc.Components.Responses["OtherProblem"] = problem("An error of the operation's own. A 4xx is final and replayed, except 401, 403, 408, 425 and 429.")
	all["default"] = &response{Ref: "#/components/responses/OtherProblem"}

	status, success := http.StatusNoContent, &response{Description: "Done, by this request or an earlier one with its key.", Headers: replayHeader()}
	if m.Result != nil {
		status, success.Content = http.StatusOK, content{jsonType: {b.outputs.of(m.Result)}}
	}
	all[strconv.Itoa(cmp.Or(m.Status, status))] = success
	return all
}

func problem(meaning string) *response {
	return &response{Description: meaning, Headers: replayHeader(), Content: content{problemType: {refTo(problemName)}}}
}

func replayHeader() map[string]parameter {
	return map[string]parameter{contract.ReplayedHeader: {Description: "true if this is the stored answer to an earlier request.", Schema: ofKind("boolean", "")}}
}

// accepted describes [contract.AcceptedBody].
func accepted() *response {
	return &response{
		Description: "The request is stored, and is not done yet. Send it again with the same key for its result.",
		Codes:       []string{contract.InProgress.Code},
		Headers:     map[string]parameter{"Retry-After": {Description: "Seconds to wait before asking again.", Schema: ofKind("string", "")}},
		Content: content{jsonType: {&schema{
			Type:       kinds{"object"},
			Required:   []string{"code", "detail"},
			Properties: map[string]*schema{"code": ofKind("string", ""), "detail": ofKind("string", "")},
		}}},
	}
}
