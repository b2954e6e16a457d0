package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"os"
	"runtime"
	"slices"
	"sync/atomic"

	"switchgate/internal/output/rule"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	filesPerBatch = 128
	bufferSize    = 1 << 20
	mostWorkers   = 4
)

// pass reads every file once. Workers read and copy batches of files side by side, and take turns at the
// one hash, so memory is a buffer a worker. Raw descriptors save half the system calls of an os.File.
type pass struct {
	source, target *os.File // target is nil when only hashing
	limit          int64
	total          atomic.Int64
	hash           hash.Hash
}

// batch is a run of files whose bytes reach the hash once turn is closed.
type batch struct {
	*pass
	turn   <-chan struct{}
	buffer []byte
}

func (p *pass) run(ctx context.Context, files []string) (Manifest, error) {
	p.hash = sha256.New()
	workers := min(runtime.GOMAXPROCS(0), mostWorkers)
	buffers := make(chan []byte, workers)
	for range workers {
		buffers <- make([]byte, 0, bufferSize)
	}
	group, ctx := errgroup.WithContext(ctx)
	turn := make(chan struct{})
	close(turn)
	for paths := range slices.Chunk(files, filesPerBatch) {
		b, next := &batch{p, turn, <-buffers}, make(chan struct{})
		group.Go(func() error {
			defer func() { buffers <- b.buffer[:0] }()
			if err := b.addAll(ctx, paths); err != nil {
				return err
			}
			close(next)
			return nil
		})
		turn = next
	}
	if err := group.Wait(); err != nil {
		return Manifest{}, err
	}
	return Manifest(p.hash.Sum(nil)), nil
}

func (b *batch) addAll(ctx context.Context, paths []string) error {
	for _, path := range paths {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := b.add(ctx, path); err != nil {
			return err
		}
	}
	return b.flush(ctx)
}

func (b *batch) flush(ctx context.Context) error {
	select {
	case <-b.turn:
		b.hash.Write(b.buffer)
		b.buffer = b.buffer[:0]
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (b *batch) add(ctx context.Context, path string) error {
	in, err := openBelow(b.source, path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return unusable(path, err)
	}
	defer unix.Close(in)
	var stat unix.Stat_t
	if err := unix.Fstat(in, &stat); err != nil {
		return unusable(path, err)
	} else if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return unusable(path, errSpecial)
	}
	if stat.Size > b.limit || b.total.Add(stat.Size) > b.limit {
		return rule.Snapshot.Refuse(fmt.Sprintf("the worktree holds more than %d bytes", b.limit),
			"Remove build output from it, or raise SWITCHYARD_VERIFIER_SNAPSHOT_MAX_BYTES.")
	}
	mode := GitMode(stat.Mode)
	b.buffer = appendHeader(b.buffer, path, mode, stat.Size)

	out := -1
	if b.target != nil {
		if out, err = openBelow(b.target, path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, mode&0o777); err != nil {
			return unusable(path, err)
		}
		defer unix.Close(out)
	}
	for left := stat.Size; left > 0; {
		if len(b.buffer) >= bufferSize/2 {
			if err := b.flush(ctx); err != nil {
				return err
			}
		}
		count, err := b.transfer(in, out, left)
		if err != nil {
			return unusable(path, err)
		}
		left -= int64(count)
	}
	return nil
}

// transfer reads at most left bytes into the buffer, and writes them to out if that is open.
func (b *batch) transfer(in, out int, left int64) (int, error) {
	start := len(b.buffer)
	count, err := unix.Read(in, b.buffer[start:min(int64(start)+left, bufferSize)])
	if err != nil {
		return 0, err
	} else if count == 0 {
		return 0, errChanged
	}
	b.buffer = b.buffer[:start+count]
	for unwritten := b.buffer[start:]; out >= 0 && len(unwritten) > 0; {
		written, err := unix.Write(out, unwritten)
		if err != nil {
			return 0, err
		}
		unwritten = unwritten[written:]
	}
	return count, nil
}

// GitMode returns the mode that Git records for a regular file with these permissions.
func GitMode(permissions uint32) uint32 {
	if permissions&0o111 != 0 {
		return 0o100755
	}
	return 0o100644
}

func appendHeader(buffer []byte, path string, mode uint32, size int64) []byte {
	order := binary.BigEndian
	buffer = append(order.AppendUint64(buffer, uint64(len(path))), path...)
	buffer = order.AppendUint32(order.AppendUint64(buffer, 4), mode)
	return order.AppendUint64(order.AppendUint64(buffer, 8), uint64(size))
}

func openBelow(dir *os.File, path string, flags uint64, mode uint32) (int, error) {
	how := unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Mode: uint64(mode), Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(int(dir.Fd()), path, &how)
}
