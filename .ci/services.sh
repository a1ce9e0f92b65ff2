# Installs, starts and stops what the tests run against. Sourced by .ci/run.

lint_version=v2.15.0
lint=$cache/bin/golangci-lint
servers=()

install_tools() {
  if ! "$lint" version 2>/dev/null | grep -q "${lint_version#v}"; then
    GOBIN=$cache/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$lint_version"
  fi

  local missing=() sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || missing+=(postgresql)
  [ -x /usr/sbin/pgbouncer ] || missing+=(pgbouncer)
  for program in chromium python3 curl; do
    command -v "$program" >/dev/null || missing+=("$program")
  done
  if [ ${#missing[@]} -gt 0 ]; then
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  fi

  mkdir -p "$cache/node"
  cp .ci/package.json "$cache/node"
  npm install --prefix "$cache/node" --no-audit --no-fund --loglevel=error
}

free_port() { python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

# PostgreSQL and PgBouncer refuse to run as root.
unprivileged=()
[ "$(id -u)" != 0 ] || unprivileged=(setpriv --reuid=postgres --regid=postgres --clear-groups)

# serve NAME COMMAND... starts a server in the background.
serve() {
  local name=$1
  shift
  (cd / && exec "$@") >"$scratch/$name.log" 2>&1 &
  servers+=($!)
}

# await NAME CHECK... waits for the server started last, which may first have to install itself.
await() {
  local name=$1 deadline=$((SECONDS + 900))
  shift
  until "$@" >/dev/null 2>&1; do
    if ! kill -0 "${servers[-1]}" 2>/dev/null || [ $SECONDS -gt $deadline ]; then
      cat "$scratch/$name.log" >&2
      echo "$name did not start." >&2
      exit 1
    fi
    sleep 0.3
  done
}

start_postgres() {
  local bin data=$scratch/postgres port bouncer
  bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
  port=$(free_port)
  chmod 755 "$scratch"
  mkdir "$data"
  [ "$(id -u)" != 0 ] || chown postgres "$data"
  (cd / && "${unprivileged[@]}" "$bin/initdb" -D "$data" -U postgres -A trust -E UTF8 --locale=C >/dev/null)
  serve postgres "${unprivileged[@]}" "$bin/postgres" -D "$data" -h 127.0.0.1 -p "$port" -k "$data" -c max_connections=300
  await postgres "$bin/pg_isready" -h 127.0.0.1 -p "$port"

  bouncer=$(free_port)
  cat >"$scratch/pgbouncer.ini" <<INI
[databases]
* = host=127.0.0.1 port=$port user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $bouncer
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 4
max_client_conn = 200
INI
  chmod 644 "$scratch/pgbouncer.ini"
  serve pgbouncer "${unprivileged[@]}" /usr/sbin/pgbouncer "$scratch/pgbouncer.ini"
  await pgbouncer "$bin/pg_isready" -h 127.0.0.1 -p "$bouncer" -U postgres

  export NANOAGENT_PG_BIN=$bin
  export NANOAGENT_DATABASE_URL=postgres://postgres@127.0.0.1:$port/postgres
  export NANOAGENT_PGBOUNCER_URL=postgres://postgres@127.0.0.1:$bouncer/postgres
}

start_services() {
  start_postgres
  NANOAGENT_CHROMIUM=$(command -v chromium)
  export NANOAGENT_CHROMIUM NANOAGENT_NODE_DIR=$cache/node
  export NANOAGENT_GITHUB_OPENAPI=$cache/node/node_modules/@octokit/openapi/generated/api.github.com.json

  if [ ! -d "$shared/wire" ]; then
    echo "There is no ../shared: skipping the vendors' recordings, the nanobot homes and llama.cpp."
    return
  fi
  local port
  port=$(free_port)
  serve llama bash "$shared/llama/serve" "$port"
  await llama curl -sf --noproxy '*' "http://127.0.0.1:$port/health"
  export NANOAGENT_LLAMA_URL=http://127.0.0.1:$port NANOAGENT_WIRE_DIR=$shared/wire NANOAGENT_NANOBOT_DIR=$shared/nanobot
  export NANOAGENT_SEARCH_DIR=$shared/search
}

stop_services() {
  [ ${#servers[@]} -eq 0 ] || kill -QUIT "${servers[@]:0:1}" 2>/dev/null || true # PostgreSQL, without waiting for clients
  [ ${#servers[@]} -le 1 ] || kill "${servers[@]:1}" 2>/dev/null || true
  wait
}
