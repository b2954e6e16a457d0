package git

import (
	"context"
	"errors"
	"strings"
)

// ErrNotRepository says that the runner's directory is in no Git work tree.
var ErrNotRepository = errors.New("not in a Git work tree")

// Tracked lists the files at or below r.Dir that the index holds, relative to r.Dir.
// Outside a work tree the error is ErrNotRepository.
func (r Runner) Tracked(ctx context.Context) ([]string, error) {
	output, err := r.Output(ctx, nil, []string{"ls-files", "-z", "--cached"})
	return splitRecords(output), nameMissingRepository(err)
}

// Ignored returns those of paths, relative to r.Dir, that the repository's own ignore rules match,
// whether or not they exist or are tracked. Outside a work tree the error is ErrNotRepository.
func (r Runner) Ignored(ctx context.Context, paths ...string) ([]string, error) {
	var input strings.Builder
	for _, path := range paths {
		input.WriteString("./" + path + "\x00") // the prefix keeps a leading colon from being pathspec magic
	}
	output, err := r.Output(ctx, strings.NewReader(input.String()), []string{"check-ignore", "-z", "--stdin", "--no-index"})
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Status == 1 {
		return nil, nil // none matched
	}
	ignored := splitRecords(output)
	for i, path := range ignored {
		ignored[i] = strings.TrimPrefix(path, "./")
	}
	return ignored, nameMissingRepository(err)
}

func nameMissingRepository(err error) error {
	if failure, ok := errors.AsType[*Failure](err); ok && strings.Contains(failure.stderr, "not a git repository") {
		return ErrNotRepository
	}
	return err
}
