package docker

import "strings"

// causes maps what Docker and Compose say to words of our own. Theirs can quote a command line, and a secret with it.
var causes = []struct{ theirs, ours string }{
	{"port is already allocated", "Docker has already given out one of its ports; if `docker ps` shows no container with it, as after a power cut, restart Docker"},
	{"address already in use", "one of its ports or addresses is already in use"},
	{"cannot assign requested address", "the address that it publishes on is not on this host"},
	{"executable file not found", "its command is not in the image"},
	{"bind source path does not exist", "the source of a bind mount does not exist"},
	{"error mounting", "one of its mounts failed"},
	{"no such file or directory", "a file that it needs is missing"},
	{"no space left on device", "the disk is full"},
	{"read-only file system", "a file system is read-only"},
	{"unable to find user", "its user is not in the image"},
	{"nanocpus", "this kernel cannot enforce its `cpus` limit"},
	{"range of cpus", "its `cpus` limit is more than this host has"},
	{"pool overlaps", "its subnet overlaps another Docker network"},
	{"has active endpoints", "a container outside the stack is attached to the network"},
	{"no chain/target/match", "Docker's own firewall rules are gone; restart Docker"},
	{"is already in use by container", "a container outside the stack has its name"},
	{"declared as external, but could not be found", "an external network does not exist"},
	{"external volume", "an external volume does not exist"},
	{"pull access denied", "the registry refused the image; check its name, or run `sudo docker login`"},
	{"manifest unknown", "the registry has no such tag"},
	{"no such image", "an image is missing"},
	{"dial tcp", "the registry cannot be reached"},
	{"is unhealthy", "a service that it depends on is unhealthy"},
	{"didn't complete successfully", "a service that it depends on failed"},
	{"not a docker command", "the Docker Compose plugin is not installed"},
	{"unknown shorthand flag", "the Docker Compose plugin is not installed"},
	{"unknown flag", "the Docker Compose plugin is missing or too old"},
	{"additional propert", "the installed Compose is too old for a key that the stack uses"},
	{"permission denied", "permission was denied"},
	{" not found", "a network, volume or image that it needs does not exist"},
}

// Explain names the cause in a message from Docker without quoting it.
func Explain(message, otherwise string) string {
	message = strings.ToLower(message)
	for _, cause := range causes {
		if strings.Contains(message, cause.theirs) {
			return cause.ours
		}
	}
	return otherwise
}
