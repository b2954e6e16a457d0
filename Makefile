GO ?= $(or $(shell command -v go),/usr/local/go/bin/go)
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
ARCHITECTURES ?= amd64 arm64

# Narrow a test run: make test PACKAGES=./e2e/... TESTFLAGS='-run Reboot -v'
PACKAGES ?= ./...
TESTFLAGS ?=
# How many tests of one package run at once. Most of them boot a server.
PARALLEL ?= 4

# Go compiles as the user, and only the finished programs run as root. So root writes nothing
# to the checkout or to Go's cache.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
ROOT_ENV = SWITCHGATE_REQUIRE_ROOT=1 "SWITCHGATE_BIN_DIR=$(CURDIR)/bin" "SWITCHGATE_TESTHOST_DIR=$(SWITCHGATE_TESTHOST_DIR)" \
	"PATH=$(dir $(GO)):$(PATH):/usr/sbin:/sbin" $(if $(SUDO),RAPID_NOFAILFILE=true)
AS_ROOT = -exec '$(SUDO) env $(if $(SUDO),-u SUDO_UID -u SUDO_GID -u SUDO_USER) $(ROOT_ENV)'
WITH_GO = GO='$(shell command -v $(GO))'

.PHONY: build install package scan test bench soak demo lint production-config-check workspace-init clean sudo-password

build:
	$(WITH_GO) deploy/build.sh

install: build
	$(WITH_GO) deploy/package/manual.sh dist/share
	find dist/share -type f -printf '%P\0' | xargs -0 -I{} install -D -m 0644 dist/share/{} '$(DESTDIR)$(DATADIR)'/{}
	install -d '$(DESTDIR)$(BINDIR)'
	find bin -type f -exec install -m 0755 -t '$(DESTDIR)$(BINDIR)' {} +
	find bin -type l -exec cp -P --remove-destination -t '$(DESTDIR)$(BINDIR)' {} +

package:
	$(WITH_GO) deploy/package/package.sh $(ARCHITECTURES)

# Its database needs the internet, so CI does not run this. It stays out of tools/go.mod, where it
# would choose the linter's x/tools.
scan:
	$(GO) run golang.org/x/vuln/cmd/govulncheck@v1.11.0 $(SCANFLAGS) ./cmd/...

test: build sudo-password
	$(GO) test $(AS_ROOT) -count=1 -timeout=30m -parallel=$(PARALLEL) $(TESTFLAGS) $(PACKAGES)

# Narrow it: make bench BENCH=InstallWebGate PACKAGES=./e2e/
BENCH ?= .
WITH_BENCHMARKS = $(shell $(GO) list -f '{{.Dir}}' $(PACKAGES) | while read -r dir; do \
	grep -qs '^func Benchmark' "$$dir"/*_test.go && echo "$$dir"; done)
bench: build sudo-password
	$(GO) test $(AS_ROOT) -p=1 -timeout=60m -run='^$$' -bench='$(BENCH)' $(TESTFLAGS) $(WITH_BENCHMARKS)

soak: ROOT_ENV += SWITCHGATE_SOAK=200
soak: build sudo-password
	$(GO) test $(AS_ROOT) -count=1 -timeout=3h -run=Soak -v $(TESTFLAGS) ./e2e/...

demo: build sudo-password
	@$(GO) run $(AS_ROOT) ./e2e/cmd/demo

lint:
	@files=$$("$$($(GO) env GOROOT)/bin/gofmt" -l .) && test -z "$$files" || { echo "run gofmt -w on:" $$files; exit 1; }
	$(GO) vet ./...
	$(GO) tool -modfile=tools/go.mod golangci-lint run --build-tags=manual ./...

# These read ./.env, or the file that SWITCHYARD_ENV_FILE names. ARGS adds flags.
production-config-check workspace-init:
	@deploy/run.sh $@ $(ARGS)

clean:
	rm -rf bin dist

# Ask once, before several test programs would ask at the same time.
sudo-password:
	@$(SUDO) true
