# Switchyard's production deployment. docs/agent.md has the steps and the mount matrix.
name: switchyard

x-hardened: &hardened
  restart: unless-stopped
  user: ${OPENCODE_RUNTIME_UID:?}:${OPENCODE_RUNTIME_GID:?}
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-layout: &layout
  OPEN_PILOT_REPO_PATH: ${OPEN_PILOT_REPO_PATH:?}
  OPEN_PILOT_WORKTREE_ROOT: ${OPEN_PILOT_WORKTREE_ROOT:?}

x-command-policy: &command-policy
  OPEN_PILOT_COMMAND_POLICY_MODE: ${OPEN_PILOT_COMMAND_POLICY_MODE:-deny}
  OPEN_PILOT_ALLOWED_COMMANDS: ${OPEN_PILOT_ALLOWED_COMMANDS-git,go,make,pnpm,npm,cargo}
  OPEN_PILOT_ALLOWED_GIT_VERBS: ${OPEN_PILOT_ALLOWED_GIT_VERBS-status,diff,checkout,switch,branch,add,commit}
  OPEN_PILOT_DENIED_COMMANDS: ${OPEN_PILOT_DENIED_COMMANDS-rm,sudo,curl,wget,ssh,scp,docker,chmod,chown,dd,mkfs,bash,sh,zsh,fish}
  OPEN_PILOT_COMMAND_TIMEOUT: ${OPEN_PILOT_COMMAND_TIMEOUT:-120s}

x-git-directory: &git-directory
  type: bind
  source: ${OPENCODE_WORKSPACE:?}/.git
  target: /workspace/.git
  read_only: true
  bind: {create_host_path: false}

x-worktrees: &worktrees
  type: bind
  source: ${OPENCODE_WORKSPACE:?}/.open-pilot-worktrees
  target: /workspace/.open-pilot-worktrees
  bind: {create_host_path: false}

services:
  # install-systemd gives this stock nginx its configuration and command.
  web:
    image: ${NGINX_IMAGE:-nginx:1.28}
    restart: unless-stopped
    ports: ["${SWITCHYARD_WEB_BIND_HOST:?}:${WEB_PORT:?}:80"]
    networks:
      default:
        ipv4_address: ${SWITCHYARD_WEB_CONTAINER_IPV4:?}
    x-switchgate: {role: front, upstream: "api:8080"}

  # Your own image. It needs Git for `switchgate-agent git commit` and `git push`.
  api:
    <<: *hardened
    image: ${SWITCHYARD_API_IMAGE:?name the image of your API}
    environment:
      <<: [*layout, *command-policy]
      SWITCHYARD_PUBLIC_URL: ${SWITCHYARD_PUBLIC_URL:-}
      SWITCHYARD_REVERSE_PROXY_AUTH: ${SWITCHYARD_REVERSE_PROXY_AUTH:?}
      SWITCHYARD_REVERSE_PROXY_TOKEN: ${SWITCHYARD_REVERSE_PROXY_TOKEN:?}
      SWITCHYARD_CONTROL_API_TOKEN: ${SWITCHYARD_CONTROL_API_TOKEN:?}
      OLLAMA_BASE_URL: ${OLLAMA_BASE_URL:?}
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      OPENCODE_SERVER_PASSWORD: ${OPENCODE_SERVER_PASSWORD:?}
      OPEN_PILOT_GIT_PUSH_MODE: ${OPEN_PILOT_GIT_PUSH_MODE:-disabled}
      GITEA_BASE_URL: ${GITEA_BASE_URL:-}
      GITEA_TOKEN: ${GITEA_TOKEN:-}
    ports: ["${SWITCHYARD_BIND_HOST:-127.0.0.1}:${API_PORT:-18080}:8080"]
    volumes:
      - type: bind
        source: ${OPENCODE_WORKSPACE:?}
        target: /workspace
        bind: {create_host_path: false}
    tmpfs: ["/tmp:size=1g,mode=1777"]
    networks:
      default:
        ipv4_address: ${SWITCHYARD_API_CONTAINER_IPV4:?}
      database:
      verification:
    x-switchgate: {agent-binary: true}

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17.6}
    restart: unless-stopped
    environment:
      POSTGRES_DB: switchyard
      POSTGRES_USER: switchyard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: [postgres-data:/var/lib/postgresql/data]
    networks: [database]

  # At http://opencode:4096. Its password comes from a file, so `docker inspect` does not show it.
  opencode:
    <<: *hardened
    image: ${OPENCODE_IMAGE:-switchyard-opencode:1.19.5}
    entrypoint: [switchgate-agent, entrypoint, --opencode, --secrets, /run/secrets, --managed, /run/opencode, --]
    command: [opencode, serve, --hostname, 0.0.0.0, --port, "4096"]
    working_dir: /workspace/.open-pilot-worktrees
    init: true
    environment:
      <<: *layout
      OPENCODE_SECURITY_MODE: ${OPENCODE_SECURITY_MODE:?}
      OPENCODE_DISABLE_PROJECT_CONFIG: ${OPENCODE_DISABLE_PROJECT_CONFIG:?}
      OPENCODE_DISABLE_CLAUDE_CODE_PROMPT: ${OPENCODE_DISABLE_CLAUDE_CODE_PROMPT:?}
      OPENCODE_DB: ${OPENCODE_DB:?}
    secrets:
      - {source: opencode-password, target: OPENCODE_SERVER_PASSWORD}
    configs:
      - {source: opencode-settings, target: /run/opencode/opencode.json}
    volumes:
      - *git-directory
      - *worktrees
      - type: bind
        source: ${OPENCODE_CONFIG_DIR:?}
        target: /home/opencode/.config/opencode
        bind: {create_host_path: false}
      - type: bind
        source: ${OPENCODE_DATA_DIR:?}
        target: /home/opencode/.local/share/opencode
        bind: {create_host_path: false}
    tmpfs:
      - /tmp:size=256m,mode=1777,exec
      - /home/opencode/.cache:size=256m,mode=1777
      - /home/opencode/.local/state:size=64m,mode=1777
    pids_limit: 512
    mem_limit: 4g
    cpu_quota: 200000 # two CPUs
    x-switchgate: {agent-binary: true}

  # At http://verifier:8090, for the API alone. It is PID 1, so the code under test cannot freeze it.
  verifier:
    <<: *hardened
    image: ${VERIFIER_IMAGE:-switchyard-verifier:1.0.0}
    entrypoint: [switchgate-agent, entrypoint, --]
    command: [switchgate-agent, verifier, --cache, /cache]
    environment:
      <<: [*layout, *command-policy]
      SWITCHYARD_VERIFIER_OUTPUT_BYTES: ${SWITCHYARD_VERIFIER_OUTPUT_BYTES:-}
      SWITCHYARD_VERIFIER_SNAPSHOT_MAX_FILES: ${SWITCHYARD_VERIFIER_SNAPSHOT_MAX_FILES:-}
      SWITCHYARD_VERIFIER_SNAPSHOT_MAX_BYTES: ${SWITCHYARD_VERIFIER_SNAPSHOT_MAX_BYTES:-}
    volumes:
      - *git-directory
      - {<<: *worktrees, read_only: true}
    tmpfs:
      - /tmp:size=1g,mode=1777,exec
      - /cache:size=512m,mode=1777,exec
    networks: [verification]
    pids_limit: 128
    mem_limit: 2g
    cpu_quota: 200000 # two CPUs; with `cpus`, Docker refuses to start where it has no CPU controller
    x-switchgate: {agent-binary: true}

networks:
  default:
    driver_opts:
      com.docker.network.bridge.name: ${SWITCHYARD_DOCKER_BRIDGE_NAME:?}
    ipam:
      config:
        - subnet: ${SWITCHYARD_DOCKER_BRIDGE_SUBNET:?}
          gateway: ${SWITCHYARD_DOCKER_BRIDGE_GATEWAY:?}
          ip_range: 172.31.250.128/25
  database: {internal: true}
  verification: {internal: true}

volumes:
  postgres-data:

secrets:
  opencode-password:
    file: ${OPENCODE_SECRETS_DIR:?}/server-password

configs:
  opencode-settings:
    file: ./opencode.json
