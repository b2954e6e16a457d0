# An agent that is treated as hostile. Its only way out is Squid, and only to the names under `egress`.
name: agent-lab

services:
  agent:
    image: ${AGENT_IMAGE:-busybox:1.37}
    # The entrypoint exports the files in /run/secrets after the start, so `docker inspect` shows none of them.
    entrypoint: [/usr/local/bin/switchgate-agent, entrypoint, --secrets, /run/secrets, --]
    command: [sleep, 1000d] # your agent goes here
    user: "1500:1500"
    init: true
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    pids_limit: 256
    mem_limit: 2g
    cpus: 1
    tmpfs: [/tmp]
    volumes:
      - /srv/agent-lab/project:/workspace
      - /srv/agent-lab/secrets:/run/secrets:ro # one file for each variable; see the README beside this file
    networks: [agents]
    x-switchgate:
      role: agent # install-systemd also points HTTP_PROXY and HTTPS_PROXY at the service below
      agent-binary: true

  egress-proxy:
    image: ${SQUID_IMAGE:-ubuntu/squid:6.6-24.04_beta}
    init: true
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    networks: [agents, egress]
    x-switchgate:
      role: egress-proxy
      egress: [] # such as [api.example.com, .example.org]; a leading dot takes in subdomains

networks:
  agents:
    internal: true
  egress: {}
