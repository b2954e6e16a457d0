# A small stack in Switchyard's shape. It has no access control of its own, so only the host's
# rules decide who gets in. /cgi-bin/peer answers with the address that the server saw.
name: switchyard

x-defaults: &defaults
  image: ${BUSYBOX_IMAGE:-busybox:1.37}
  init: true
  restart: unless-stopped

services:
  # Published on the tailnet address, for the reverse proxy alone.
  web:
    <<: *defaults
    command: httpd -f -h /www -p 0.0.0.0:80
    ports:
      - ${SWITCHYARD_WEB_BIND_HOST}:${WEB_PORT}:80
    volumes:
      - ./www:/www:ro
    networks:
      default:
        ipv4_address: ${SWITCHYARD_WEB_CONTAINER_IPV4}

  # The one container that may call the model server on the host.
  api:
    <<: *defaults
    command: httpd -f -h /www -p 0.0.0.0:8080
    user: "1500:1500"
    ports:
      - 127.0.0.1:18080:8080
    volumes:
      - ./www:/www:ro
      - /srv/switchyard/data:/data # install-systemd creates it for the user above
    networks:
      default:
        ipv4_address: ${SWITCHYARD_API_CONTAINER_IPV4}

  # On the same bridge, and granted nothing.
  other:
    <<: *defaults
    command: sleep 1000d

networks:
  default:
    driver_opts:
      com.docker.network.bridge.name: ${SWITCHYARD_DOCKER_BRIDGE_NAME}
    ipam:
      config:
        - subnet: ${SWITCHYARD_DOCKER_BRIDGE_SUBNET}
          gateway: ${SWITCHYARD_DOCKER_BRIDGE_GATEWAY}
          # Keeps Docker from handing a pinned address to another container.
          ip_range: 172.31.250.128/25
