package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"escrow.example/escrow/escrowtest"
)

func TestAModuleElsewhereRunsTheReadmesExampleFromAGitURL(t *testing.T) {
	t.Parallel()
	repository, shop := t.TempDir(), t.TempDir()
	// A repository of the files as they are now, committed or not.
	for file := range strings.FieldsSeq(run(t, "..", nil, "find", ".", "-name", "*.go", "-o", "-name", "go.*")) {
		target := filepath.Join(repository, "clients/go", file)
		check(t, os.MkdirAll(filepath.Dir(target), 0o700))
		check(t, os.WriteFile(target, must(os.ReadFile(filepath.Join("..", file))), 0o600))
	}
	// Nothing here uses the network. Git takes the URL that Go makes of the module's path for this
	// folder, and the dependencies come from the module cache.
	env := []string{
		"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=git://git.example/escrow",
		"GOPRIVATE=git.example", "GOINSECURE=git.example", "GOSUMDB=off", "GOFLAGS=-mod=mod " + os.Getenv("GOFLAGS"),
		"GOPROXY=file://" + strings.TrimSpace(run(t, "", nil, "go", "env", "GOMODCACHE")) + "/cache/download",
	}
	run(t, repository, env, "git", "init", "--quiet")
	run(t, repository, env, "git", "add", ".")
	run(t, repository, env, "git", "-c", "user.name=test", "-c", "user.email=test@git.example", "commit", "--quiet", "--message=Escrow")
	commit := strings.TrimSpace(run(t, repository, env, "git", "rev-parse", "HEAD"))

	_, example, _ := strings.Cut(string(must(os.ReadFile("../README.md"))), "```go\n")
	example, _, _ = strings.Cut(example, "```")
	check(t, os.WriteFile(filepath.Join(shop, "main.go"), []byte(example), 0o600))
	run(t, shop, env, "go", "mod", "init", "shop")
	run(t, shop, env, "go", "mod", "edit", "-require", "escrow.example/escrow@v0.0.0",
		"-replace", "escrow.example/escrow=git.example/escrow.git/clients/go@"+commit)
	run(t, shop, env, "go", "build")
	linked := run(t, shop, env, "go", "list", "-deps")
	for _, unwanted := range []string{"mysql", "sqlite", "opentelemetry"} {
		equal(t, "the program links "+unwanted, strings.Contains(linked, unwanted), false)
	}

	url := newDatabase(t, "TEST_POSTGRES_URL")
	db := open(t, url)
	must(db.Exec("CREATE TABLE orders (id SERIAL, item TEXT); CREATE TABLE invoices (order_id TEXT)"))
	equal(t, "the output", run(t, shop, []string{"BROKER=" + escrowtest.Start(t).Address, "DATABASE_URL=" + url}, "./shop"), "billing order 1\n")
	equal(t, "the invoices", number(db, "SELECT count(*) FROM invoices"), 1)
}

func run(t *testing.T, folder string, env []string, program string, args ...string) string {
	t.Helper()
	var complaints strings.Builder
	process := exec.CommandContext(t.Context(), program, args...)
	process.Dir, process.Env, process.Stderr = folder, append(os.Environ(), env...), &complaints
	output, err := process.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", process, err, &complaints)
	}
	return string(output)
}
