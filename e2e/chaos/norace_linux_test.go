//go:build !race

package chaos

const mappedPerByte = 1
