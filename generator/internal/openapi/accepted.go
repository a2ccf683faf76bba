package openapi

import "github.com/idemgen/idemgen/internal/contract"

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
