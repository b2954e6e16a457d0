package rule

// Rules about the input files. Their errors block both installers.
var (
	EnvFile          = Input.refuses("env-file", "The env file is a readable regular file, not a symlink.")
	EnvFileMode      = Input.refuses("env-file-mode", "Group and others have no access to the env file.")
	EnvFileOwner     = Input.refuses("env-file-owner", "The env file belongs to root or to the invoking user.")
	EnvFileDirectory = Input.refuses("env-file-directory", "No third user can write to the env file's directory.")
	InputWritable    = Input.refuses("input-writable", "No third user can change an input file or a directory above it. The check only warns; the installers refuse.")
	InputLimit       = Input.refuses("input-limit", "The input is within the stated limits.")
	Encoding         = Input.refuses("encoding", "Input files are text in an encoding that Compose reads.")
	EnvSyntax        = Input.refuses("env-syntax", "Compose can read every line of an env file.")
	EnvSurprise      = Input.warns("env-surprise", "Compose reads each value as a person would: no lost `$word`, no comment in the value.")
	EnvRepeatedKey   = Input.warns("env-repeated-key", "No key is set twice.")
	ComposeFile      = Input.refuses("compose-file", "Every Compose file, and every file that it includes or extends, is a local regular file outside any cycle.")
	ComposeSyntax    = Input.refuses("compose-syntax", "Every Compose file is valid YAML, with valid `${…}` references.")
	ComposeModel     = Input.refuses("compose-model", "The model follows the Compose specification, and everything that it refers to exists.")
	FileIgnored      = Input.warns("file-ignored", "No file that looks like input goes unread.")
	VariableRequired = Input.refuses("variable-required", "Every `${X:?}` has a value.")
	VariableUnset    = Input.warns("variable-unset", "Every variable that an active service uses is set or has a default.")
	StackName        = Input.refuses("stack-name", "The project, its services and its networks have names that are safe in rules and units.")
	Extension        = Input.refuses("x-switchgate", "`x-switchgate` has only known keys, with valid values.")
)

// Rules about who may connect. Their errors block both installers.
var (
	PortUndecided   = Network.refuses("port-undecided", "Every published port that is not on loopback has an `allow` entry.")
	PortNotFixed    = Network.refuses("port-not-fixed", "Every published port has one fixed host port, and is TCP or UDP.").pastTheGate()
	PortConflict    = Network.refuses("port-conflict", "No two bindings share an address and port.")
	PortEmptyHost   = Network.warns("port-empty-host", "No empty variable turns a port's host address into all addresses.")
	PortUnreachable = Network.warns("port-unreachable", "A service that publishes a port is on a network that Docker publishes from.")
	AllowPort       = Network.refuses("allow-port", "Every `allow` entry names ports that its service publishes, and none contradicts another.")
	NetworkAddress  = Network.refuses("network-address", "Subnets, gateways, ranges and pinned addresses are valid and agree with each other.")
	NetworkPool     = Network.warns("network-pool", "A network with pinned addresses has an `ip_range` that leaves them out.")
	BridgeName      = Network.refuses("bridge-name", "Each bridge has a valid name of its own.")
	AddressNeeded   = Network.refuses("address-needed", "A service that rules name by address is one container on a bridge of this stack.")
	HostNetwork     = Network.refuses("host-network", "No service uses `network_mode: host`, where the gate cannot protect it.").waivable().pastTheGate()
	UngatedDriver   = Network.refuses("ungated-network", "No service is on a macvlan, ipvlan or other network that bypasses the host's filter.").waivable().pastTheGate()
	PartlyProtected = Network.warns("partly-protected", "No service is on an external network or Docker's default bridge, where only published ports are gated.").waivable().pastTheGate()
	GateKey         = Network.refuses("gate-key", "Switchyard's eight gate keys are all set, valid and consistent.")
	GateModel       = Network.refuses("gate-model", "The Compose model has the bridge, pinned addresses and web port that the gate keys describe.")
	TrustedProxy    = Network.refuses("trusted-proxy-cidr", "`SWITCHYARD_WEB_TRUSTED_PROXY_CIDR` is exactly the proxy's /32.")
	ModelEndpoint   = Network.refuses("model-endpoint", "`OLLAMA_BASE_URL` is exactly the bridge gateway on port 11435.")
	AgentNetwork    = Network.refuses("agent-network", "An agent is only on internal IPv4 bridges of this stack, or on none, and has no published or host ports.")
	AgentBridge     = Network.refuses("agent-bridged", "Nothing but the egress proxy is on both an agent's network and an outer one.")
	EgressProxy     = Network.refuses("egress-proxy", "The egress proxy is on an internal and an outer IPv4 bridge, and publishes nothing.")
	Front           = Network.refuses("front", "A front publishes a TCP port and shares a network with its upstream.")
)

// Rules about what a container may touch on the host.
var (
	DockerSocket    = Container.refuses("docker-socket", "No service mounts the Docker socket, or a directory that holds it.").waivable()
	Privileged      = Container.refuses("privileged", "No service is privileged.").waivable()
	HostAccess      = Container.warns("host-access", "No service shares a host namespace, drops its confinement, adds a dangerous capability or writes to a system directory.").waivable()
	HomeMount       = Container.refuses("home-mount", "No service mounts a whole home directory, or a directory above one.").waivable()
	CredentialMount = Container.refuses("credential-mount", "No service mounts a credential store, browser profile or cloud drive.").waivable()
	ImageName       = Container.refuses("image-name", "Every image is a valid reference.")
	FloatingImage   = Container.warns("floating-image", "Every image has a version tag or a digest.").waivable()
)

// Rules about the writable binds of services with a numeric non-root `user`.
var (
	BindMissing         = Container.warns("bind-missing", "A writable bind exists. If not, install-systemd creates it.")
	BindOwner           = Container.warns("bind-owner", "A writable bind belongs to the service's user. If not, install-systemd changes that one directory.")
	BindContents        = Container.refuses("bind-contents", "A writable bind that must change hands holds nobody else's files.")
	BindMode            = Container.refuses("bind-mode", "Only its owner can write to a writable bind.")
	BindShared          = Container.refuses("bind-shared", "No two users write to one bind.")
	BindSymlink         = Container.refuses("bind-symlink", "The path of a writable bind has no symlink.")
	BindSystemDirectory = Container.refuses("bind-system-directory", "A writable bind is neither a system directory nor a home.")
	BindUnreadable      = Container.refuses("bind-unreadable", "A writable bind can be opened.")
)

// Rules about agents. No finding about an agent's containment can be waived.
var (
	AgentPrivilege    = Agent.refuses("agent-privilege", "An agent has no host namespace, device, added capability or other service's volumes.")
	AgentHardening    = Agent.warns("agent-hardening", "An agent has a numeric non-root user, a read-only root, no capabilities, no new privileges and resource limits.")
	AgentSecret       = Agent.refuses("agent-secret-env", "No secret is in an agent's environment or its image's ENV, where `docker inspect` shows it.")
	AgentOpenInternet = Agent.refuses("agent-credentials-internet", "No agent has both credentials and a way to the internet that avoids the proxy.")
	AgentProject      = Agent.refuses("agent-project", "An agent mounts no system tree, no directory with credentials in it, and none of the stack's input files.")
	AgentSecretsDir   = Agent.refuses("agent-secrets-directory", "An agent's secrets directory is read-only, and apart from its project and from the stack's directory.")
)

// Rules about secrets.
var (
	SecretPlaceholder = Secrets.refuses("secret-placeholder", "No secret is a placeholder or one repeated pattern.")
	SecretExample     = Secrets.refuses("secret-example", "No secret equals its value in the example env file.")
	SecretDefault     = Secrets.refuses("secret-default", "No secret falls back on a `${X:-default}` in a Compose file.")
	SecretWeak        = Secrets.refuses("secret-weak", "No secret is a well-known password, the name of a user, database or service, or shorter than 8 bytes.").waivable()
	SecretRequired    = Secrets.refuses("secret-required", "No secret that the stack needs is empty.")
	SecretEmpty       = Secrets.warns("secret-empty", "No password in an env file is left empty, unless another party issues it.").waivable()
	SecretLiteral     = Secrets.warns("secret-literal", "No secret is written into a Compose file.").waivable()
	SecretPublic      = Secrets.refuses("secret-public", "No secret has a prefix that bundlers copy into browser code, such as `NEXT_PUBLIC_` or `VITE_`.").waivable()
	ExampleSecret     = Secrets.refuses("example-has-secret", "The example env file holds no real secret.")
	CredentialFile    = Secrets.refuses("credential-file", "A credential file is regular, private, and owned by root, the invoking user or the service's user.").waivable()
	GitTracked        = Secrets.refuses("git-tracked", "Git tracks no env file, key, database dump, browser profile or runtime state.").waivable()
	GitNotIgnored     = Secrets.refuses("git-not-ignored", "Git ignores every env file and secret file of the stack.").waivable()
	RemoteURL         = Secrets.refuses("remote-url", "A Git remote is an ssh, https, http or file URL, an scp address or an absolute path, with no credentials.").waivable()
	Destination       = Secrets.refuses("destination", "ForgeMind's repository, Jira project and Slack channel are well formed.")
)

// Rules for Switchyard's other keys and services.
var (
	HopToken        = Switchyard.refuses("hop-token", "The hop token has at least 32 bytes, and fits in a header.")
	ProxyAuth       = Switchyard.refuses("proxy-auth", "`SWITCHYARD_REVERSE_PROXY_AUTH` is true.")
	Transport       = Switchyard.refuses("web-transport", "`SWITCHYARD_WEB_TRANSPORT`, if set, is `tailscale`.")
	PublicURL       = Switchyard.refuses("public-url", "`SWITCHYARD_PUBLIC_URL`, if set, is a bare HTTPS origin.")
	RawListener     = Switchyard.refuses("raw-listener", "The database, API, model and dashboard listeners are private, and share no address and port.")
	OpenCodeStrict  = Switchyard.refuses("opencode-strict", "OpenCode is explicitly strict, with managed paths and no override variable.")
	RuntimeIdentity = Switchyard.refuses("runtime-identity", "The runtime user and group are numeric and not root, and the API and verifier run as them.")
	Workspace       = Switchyard.refuses("workspace", "The workspace is a dedicated, canonical Git top level outside the checkout, with the right owner, modes and marker.")
	WorkspaceGit    = Switchyard.refuses("workspace-git-config", "The workspace's Git configuration cannot run code, redirect a remote or weaken TLS.")
	RuntimeDir      = Switchyard.refuses("runtime-directory", "OpenCode's config and data directories are canonical, dedicated and safely owned.")
	MountMatrix     = Switchyard.refuses("mount-matrix", "Only the API mounts the whole workspace; OpenCode and the verifier get `.git` read-only and the worktrees, and never the checkout.")
	Verifier        = Switchyard.refuses("verifier", "The verifier is only on internal networks, hardened and capped.")
	CommandPolicy   = Switchyard.refuses("command-policy", "The command policy is valid, and allows no shell and nothing by default.")
	CommandsAllowed = Switchyard.warns("commands-allowed", "The command policy is `deny` or `dry-run`.")
	GitOrigin       = Switchyard.refuses("git-origin", "Pushes go to an HTTPS origin on the configured Gitea host, and the local-remote override is off.")
)

// Rules about the check itself.
var (
	Unchecked    = General.warns("unchecked", "Everything that a rule needs could be read by this user.")
	WaiverUnused = General.warns("waiver-unused", "Every waiver matches a finding.")
	WaiverDenied = General.refuses("waiver-denied", "No waiver names a rule that cannot be waived.")
)
