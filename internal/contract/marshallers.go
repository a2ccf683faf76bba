package contract

import "slices"

// faithful are common types whose marshallers are known to carry the whole value.
var faithful = []string{
	"math/big.Int", "math/big.Rat", "net.IP", "net/netip.Addr", "net/netip.AddrPort",
	"github.com/google/uuid.UUID", "github.com/shopspring/decimal.Decimal",
}

// IsFaithful reports whether a type's marshalled form always stands for it in a hash.
func IsFaithful(pkgPath, name string) bool {
	return pkgPath != "" && slices.Contains(faithful, pkgPath+"."+name)
}
