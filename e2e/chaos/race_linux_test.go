//go:build race

package chaos

// mappedPerByte is what the process maps for each byte that it uses. The race
// detector maps several more to track it, and the kernel's cap counts them too.
const mappedPerByte = 4
