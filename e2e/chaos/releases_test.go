//go:build unix

package chaos

import (
	"archive/zip"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// released is the commit that users run today.
const released = "609d5f5"

var releasedStores = []string{"pgx", "sql", "sqlite", "redis"}

func releasesSideBySide(t *testing.T) {
	dir := t.TempDir()
	build := sync.OnceValues(func() (string, error) { return buildReleased(dir) })
	onEach(t, sized([]string{"pgx", "redis"}, releasedStores), func(t *testing.T, store string) {
		s := &site{t: t, provider: Provider{LosesReplies: true}}
		today := role{Kind: store, Store: s.openStore(store), Version: "today"}
		program, err := build()
		if err != nil {
			t.Fatal(err)
		}
		old := today
		old.Version, old.Program = released, program
		s.serveEach(old, today, old).playSideBySide(store, plan{ops: operations(store)})
	})
}

// buildReleased builds the servers of that commit's own chaos test in dir.
func buildReleased(dir string) (program string, err error) {
	var stderr bytes.Buffer
	git := exec.Command("git", "archive", "--format=zip", "-0", released)
	git.Dir, git.Stderr = filepath.Join("..", ".."), &stderr
	data, err := git.Output()
	if err != nil {
		return "", fmt.Errorf("this test builds commit %s, so it needs git and a clone with the whole history; in a shallow one, run 'git fetch --unshallow': %w\n%s", released, err, &stderr)
	}
	source, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err == nil {
		err = os.CopyFS(dir, source)
	}
	if err != nil {
		return "", fmt.Errorf("unpacking commit %s: %w", released, err)
	}
	program = filepath.Join(dir, "server")
	build := exec.Command("go", "test", "-c", "-race=false", "-vet=off", "-ldflags=-w", "-o", program)
	build.Dir = filepath.Join(dir, "e2e", "chaos")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building commit %s: %w\n%s", released, err, out)
	}
	return program, nil
}

// playSideBySide is for a site whose first two servers are of two versions.
func (s *site) playSideBySide(store string, p plan) {
	p.lanes = sized([]lane{{s.kill()}}, s.everyFault(store))
	p.lanes[0] = append(p.lanes[0], s.redeploy())
	p.intents, p.faults, p.askAll, p.shows = sized(150, 3000), sized(0, 25), true, s.handovers
	s.play(p)
}

// redeploy upgrades the third server, or rolls it back.
func (s *site) redeploy() fault {
	return fault{"SIGKILL a server, and start the other version", func(*rand.Rand) bool {
		p, next := s.servers[2], s.servers[0].role
		if p.kill(); p.role.Version == next.Version {
			next = s.servers[1].role
		}
		p.role = next
		p.start()
		p.usage()
		return true
	}}
}

// handovers wants a downstream key that servers of both versions have sent.
func (s *site) handovers(*run) (note string, enough bool) {
	first, shared := map[string]string{}, map[string]bool{}
	for _, use := range s.provider.KeyUses() {
		if version, ok := first[use.Key]; !ok {
			first[use.Key] = use.Version
		} else if version != use.Version {
			shared[use.Key] = true
		}
	}
	return fmt.Sprintf("%d downstream keys sent by both", len(shared)), len(shared) > 0
}
