package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"switchgate/internal/agent/agenttest"
)

func layOut(t testing.TB, files map[string]string) *os.File {
	t.Helper()
	dir := agenttest.TempDir(t)
	for name, content := range files {
		agenttest.Write(t, filepath.Join(dir, name), content)
	}
	source, err := os.Open(dir)
	agenttest.Must(t, err)
	t.Cleanup(func() { source.Close() })
	return source
}

func TestManifestFormat(t *testing.T) {
	// "a.b" sorts before "a/b", although a walk meets the directory first.
	source := layOut(t, map[string]string{"a/b": "#!", "a.b": "", ".git/config": "left out"})
	const seven = "\x00\x00\x00\x00\x00\x00\x00"
	want := Manifest(sha256.Sum256([]byte(
		seven + "\x03a.b" + seven + "\x04\x00\x00\x81\xa4" + seven + "\x08" + seven + "\x00" +
			seven + "\x03a/b" + seven + "\x04\x00\x00\x81\xed" + seven + "\x08" + seven + "\x02#!")))
	if got, err := Hash(t.Context(), source, DefaultLimits); err != nil || got != want {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestParallelCopyEqualsOneFileAtATime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	files := map[string]string{}
	for i := range 5 * filesPerBatch {
		size := random.IntN(3000)
		if i%100 == 0 {
			size = bufferSize/2*(1+random.IntN(5)) + random.IntN(3) - 1
		}
		files[fmt.Sprintf("d%d/%d", random.IntN(20), i)] = strings.Repeat(fmt.Sprint(i), size)[:size]
	}
	var stream []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		stream = append(appendHeader(stream, name, 0o100644, int64(len(files[name]))), files[name]...)
	}

	copied, err := Take(t.Context(), layOut(t, files), filepath.Join(agenttest.TempDir(t), "copy"), DefaultLimits)
	if err != nil || copied.Manifest != sha256.Sum256(stream) {
		t.Fatalf("got %v, %v", copied.Manifest, err)
	}
	for name, content := range files {
		if agenttest.Read(t, filepath.Join(copied.Dir, name)) != content {
			t.Errorf("%s differs", name)
		}
	}
}

func TestRefusals(t *testing.T) {
	limits := Limits{Files: 300, Bytes: 100}
	for cause, spoil := range map[string]func() error{
		"link is a symlink":              func() error { return os.Symlink("file", "sub/link") },
		"pipe is neither":                func() error { return unix.Mkfifo("pipe", 0o600) },
		"nested repository":              func() error { return os.Mkdir("sub/.git", 0o700) },
		"more than 100 bytes":            func() error { return os.Truncate("sub/file", 101) },
		"more than 256 directories deep": func() error { return os.MkdirAll(strings.Repeat("a/", 257), 0o700) },
		"more than 300 files": func() error {
			return errors.Join(os.MkdirAll(strings.Repeat("a/", 150), 0o700), os.MkdirAll(strings.Repeat("b/", 149), 0o700))
		},
	} {
		source := layOut(t, map[string]string{"sub/file": strings.Repeat("a", 100)})
		t.Chdir(source.Name())
		_, err := Hash(t.Context(), source, limits)
		agenttest.Must(t, err)
		agenttest.Must(t, spoil())
		_, err = Take(t.Context(), source, filepath.Join(agenttest.TempDir(t), "copy"), limits)
		agenttest.Refused(t, err, cause)
	}
}

func TestAFileSwappedAfterListingIsRefused(t *testing.T) {
	source := layOut(t, map[string]string{"real/file": "a"})
	agenttest.Must(t, os.Symlink("real", filepath.Join(source.Name(), "link")))
	agenttest.Must(t, unix.Mkfifo(filepath.Join(source.Name(), "pipe"), 0o600))
	for path, cause := range map[string]string{"link/file": "symlink", "pipe": "neither", "gone": "changed"} {
		paths := append([]string{path}, slices.Repeat([]string{"real/file"}, 9*filesPerBatch)...) // these wait for a turn that never comes
		_, err := (&pass{source: source, limit: 1 << 20}).run(t.Context(), paths)
		agenttest.Refused(t, err, cause)
	}
}

func TestMemoryDoesNotGrowWithFileSize(t *testing.T) {
	source := layOut(t, map[string]string{"large": ""})
	agenttest.Must(t, os.Truncate(filepath.Join(source.Name(), "large"), 64<<20))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Take(t.Context(), source, filepath.Join(agenttest.TempDir(t), "copy"), DefaultLimits)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; err != nil || allocated > (mostWorkers+1)*bufferSize {
		t.Errorf("allocated %d bytes, %v", allocated, err)
	}
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Hash(ctx, layOut(t, map[string]string{"a": "a"}), DefaultLimits); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkSnapshot copies to TMPDIR. The verifier's is a tmpfs, as /dev/shm is.
func BenchmarkSnapshot(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	files := map[string]string{}
	for i := range 10_000 {
		files[fmt.Sprintf("d%d/%d", i%200, i)] = strings.Repeat("a", random.IntN(8<<10))
	}
	source, target := layOut(b, files), filepath.Join(agenttest.TempDir(b), "copy")
	measure := func(work func() error) float64 {
		began := time.Now()
		agenttest.Must(b, work())
		elapsed := time.Since(began)
		agenttest.Must(b, Remove(target))
		return elapsed.Seconds() * 1000
	}
	var ours, theirs []float64
	for range 15 { // in turns, so that a busy machine slows both
		ours = append(ours, measure(func() error {
			_, err := Take(b.Context(), source, target, HighestLimits)
			return err
		}))
		theirs = append(theirs, measure(exec.Command("sh", "-c", `cp -a "$0" "$1" && find "$1" -type f -exec sha256sum {} +`, source.Name(), target).Run))
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(ours), "ms/snapshot")
	b.ReportMetric(median(theirs), "ms/cp+sha256sum")
	b.ReportMetric(median(theirs)/median(ours), "times-faster")
}
