package templates

const (
	// ProgramSums holds the checksum of Program, as sha256sum prints it.
	ProgramSums = Program + ".sha256"
	// DockerHold exists from the moment that our check refuses a start of Docker, until it passes one.
	DockerHold = "/run/switchgate.docker-held"
)

// The units check the program with the shell alone, since a damaged one cannot be trusted to check itself.
const (
	programIsWhole = "[ -x " + Program + " ] && sha256sum " + Program + " | grep -qsxFf " + ProgramSums

	// stopUnlessWhole begins a script. A unit that has been told to stop is not restarted, on any version of systemd.
	stopUnlessWhole = programIsWhole + " && exit; \\\n" +
		`  echo "` + Program + ` is missing or damaged. To see what mends it, run: sudo switchgate status"; \` + "\n" +
		`  trap "" TERM; systemctl stop --no-block %n`
)

// SumLine is the line of ProgramSums for a program with that SHA-256.
func SumLine(checksum string) string { return checksum + "  " + Program + "\n" }
