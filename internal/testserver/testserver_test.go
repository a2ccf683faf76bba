package testserver

import "testing"

func TestMain(m *testing.M) { Main(m) }
