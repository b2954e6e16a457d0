package inputfile

import (
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// User is the person who runs the command.
type User struct {
	UID, GID int
	Name     string // empty without an entry in /etc/passwd
	Home     string // likewise
}

// Invoker returns the user who ran sudo, or else this process's user.
func Invoker() User {
	if uid, err := strconv.ParseUint(os.Getenv("SUDO_UID"), 10, 31); err == nil && os.Geteuid() == 0 {
		return Account(int(uid))
	}
	return Account(os.Geteuid())
}

// Account returns the user with that ID.
func Account(uid int) User {
	user := User{UID: uid, GID: os.Getegid()}
	for _, account := range records("/etc/passwd", 7) {
		if account[2] == strconv.Itoa(uid) {
			user.Name, user.Home = account[0], account[5]
			user.GID, _ = strconv.Atoi(account[3])
			break
		}
	}
	return user
}

// Homes returns the home directory of root and of every ordinary account.
func Homes() []string {
	const firstOrdinaryUID, nobody = 1000, 65534
	var homes []string
	for _, account := range records("/etc/passwd", 7) {
		if uid, err := strconv.Atoi(account[2]); err == nil && (uid == 0 || uid >= firstOrdinaryUID && uid != nobody) {
			homes = append(homes, account[5])
		}
	}
	return homes
}

// Trusts reports whether a file belongs to root or to u.
func (u User) Trusts(info fs.FileInfo) bool {
	uid, _ := Owner(info)
	return uid == 0 || uid == u.UID
}

// aloneIn reports whether gid is u's private group. With one, Ubuntu's umask makes every file group-writable.
func (u User) aloneIn(gid int) bool {
	if u.UID == 0 || gid != u.GID || u.Name == "" {
		return false
	}
	id, private := strconv.Itoa(gid), false
	for _, group := range records("/etc/group", 4) {
		if group[2] == id {
			if group[0] != u.Name || group[3] != "" && group[3] != u.Name {
				return false
			}
			private = true
		}
	}
	for _, account := range records("/etc/passwd", 7) {
		if account[3] == id && account[0] != u.Name {
			return false
		}
	}
	return private
}

// records reads a colon-separated database. os/user can list neither the accounts nor a group's members.
func records(path string, fields int) [][]string {
	data, _ := os.ReadFile(path) // without it there is no home and no private group
	var all [][]string
	for line := range strings.SplitSeq(string(data), "\n") {
		if record := strings.Split(line, ":"); len(record) == fields {
			all = append(all, record)
		}
	}
	return all
}

// Owner returns a file's user and group.
func Owner(info fs.FileInfo) (uid, gid int) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return -1, -1
	}
	return int(stat.Uid), int(stat.Gid)
}
