package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// postgresImage is made from the server's own packages.
const postgresImage = `mkdir /root/image; cd /root/image; tar -xf /root/busybox.tar
	cp --archive --parents /usr/lib/postgresql /usr/share/postgresql /usr/share/zoneinfo .
	ldd /usr/lib/postgresql/*/bin/postgres /usr/lib/postgresql/*/bin/psql /usr/lib/postgresql/*/bin/initdb | grep -o '[[:space:]]/[^ ]*' | sort -u | xargs cp --dereference --parents --target-directory=.
	ln -s /usr/lib/postgresql/*/bin/* bin/
	install -d -o postgres -m 700 pg
	tar --create . | docker import --change 'USER postgres' - postgres:local`

const postgresStack = `services:
  db:
    image: postgres:local
    restart: unless-stopped
    command: [sh, -c, "[ -e /pg/PG_VERSION ] || { initdb --no-locale -A trust /pg; echo 'host all all all trust' >>/pg/pg_hba.conf; }; exec postgres -D /pg -h '*' -k /tmp"]
    stop_signal: SIGINT
    volumes: ["pg:/pg"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1], interval: 200ms, start_period: 5m}
  web:
    user: "0"
    environment: {PGHOST: db, PGUSER: postgres}
    depends_on: {db: {condition: service_healthy}}
    ` + servesOnceHealthy + `
volumes: {pg: {}}`

// publishWriter makes an image that migrates the table to its version, and then adds rows and logs each that is committed.
// Like many programs, it would drop a table whose schema it does not know.
func (a app) publishWriter(version int, afterMigrating string) {
	a.WriteFile("/root/build/start", fmt.Sprintf(`set -e
sql() { psql -qAt -v ON_ERROR_STOP=1 -c "$1"; }
echo %[1]d >>/data/started
sql 'create table if not exists versions (v int); create table if not exists notes (id serial primary key)'
[ "$(sql 'select coalesce(max(v), 0) from versions')" -le %[1]d ] || sql 'truncate notes'
sql 'alter table notes add column if not exists c%[1]d text; insert into versions values (%[1]d)'
%[2]s
mkdir -p /tmp/www; echo %[1]d >/tmp/www/index.html; httpd -p 80 -h /tmp/www
while :; do id=$(sql 'insert into notes default values returning id') && echo $id >>/data/committed; sleep 0.1; done
`, version, afterMigrating), 0o644)
	a.WriteFile("/root/build/Dockerfile", "FROM postgres:local\nCOPY start /start\nSTOPSIGNAL SIGKILL\nCMD [\"sh\", \"/start\"]\n", 0o644)
	a.Run("docker", "build", "--quiet", "--tag=app:latest", "/root/build")
}

func TestPostgresKeepsEveryCommittedRow(t *testing.T) {
	a := newApp(t)
	a.Shell(postgresImage)
	a.override(postgresStack)
	committed := func() []string {
		return strings.Fields(a.Shell("cat /var/lib/docker/volumes/app_data/_data/committed 2>/dev/null || true"))
	}
	requireEveryRow := func(version int, when string) {
		t.Helper()
		a.requireServed(strconv.Itoa(version), when)
		before := len(committed())
		a.Eventually("rows are added "+when, func() bool { return len(committed()) > before+2 })
		ids := committed()
		count := a.Run("docker", "exec", "app-db-1", "psql", "-h", "/tmp", "-Atc", "select count(*) from notes where id in ("+strings.Join(ids, ",")+")")
		requireSame(t, "the committed rows "+when, strconv.Itoa(len(ids)), count)
	}

	a.publishWriter(1, "")
	a.must("up")
	requireEveryRow(1, "at first")

	a.publishWriter(2, "")
	a.must("up")
	requireEveryRow(2, "after an update")

	a.publishWriter(3, "until [ -e /data/mended ]; do sleep 0.1; done")
	mustRefuseIn(t, a.inDir, "release-failed", "up", "--timeout=3s")
	a.powerCut()
	a.Run("touch", "/var/lib/docker/volumes/app_data/_data/mended")
	requireEveryRow(3, "after a failed update and a power cut")

	a.powerCut()
	requireEveryRow(3, "after a power cut in the middle of writing")
	requireSame(t, "the versions on the data", "1 2 3", a.versions())
}
