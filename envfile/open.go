package envfile

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"switchgate/internal/output/finding"
	"switchgate/internal/output/printable"
	"switchgate/internal/output/rule"
	"switchgate/internal/pipeline/load/inputfile"
)

// Private describes a stack's own env file, which only root and the invoking user may reach.
type Private struct {
	Path     string // absolute
	Optional bool
	User     inputfile.User
	Scope    Scope
}

// Open reads the file. It reports a wrong owner or mode and still parses, so that one run shows
// every problem. The file is nil if nothing could be read.
func (p Private) Open() (*File, finding.List) {
	var log rule.Log
	place, quoted := rule.Place{File: p.Path}, printable.Path(p.Path)
	data, info, err := inputfile.ReadDirect(p.Path, MaxBytes)
	switch {
	case p.Optional && errors.Is(err, fs.ErrNotExist):
		return &File{Path: p.Path}, nil
	case errors.Is(err, inputfile.ErrTooLarge):
		return nil, finding.List{TooLarge(place)}
	case err != nil:
		predicate, fix := inputfile.Explain(err)
		return nil, finding.List{rule.EnvFile.At(place, "the env file "+predicate, fix)}
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		log.Add(rule.EnvFileMode, place, fmt.Sprintf("the env file has mode %04o, so other users have access to it", mode),
			fmt.Sprintf("Run `chmod 600 %s`.", quoted))
	}
	if uid, _ := inputfile.Owner(info); !p.User.Trusts(info) {
		log.Add(rule.EnvFileOwner, place, fmt.Sprintf("the env file belongs to user %d, who is neither root nor you", uid),
			fmt.Sprintf("Run the command as that user (with sudo for an installer), or run `sudo chown %d %s`.", p.User.UID, quoted))
	}
	if exposure, open := p.User.OpenDirectory(filepath.Dir(p.Path)); open {
		log.Add(rule.EnvFileDirectory, place, "the env file could be replaced: "+exposure.Problem, exposure.Fix)
	}
	file, findings := Parse(p.Path, data, p.Scope)
	return file, append(log.Findings, findings...)
}

// TooLarge is the finding for an env file above MaxBytes.
func TooLarge(place rule.Place) finding.Finding {
	return rule.InputLimit.At(place, "the env file is larger than the limit of 1 MiB", "Move large values to files, and mount those.")
}
