# Sourced with a scratch directory and a conda prefix that holds PostGIS. Starts podman's Docker
# API and makes, without a registry, an image that behaves as postgis/postgis does: the same
# variables, password logins over TCP, and no PL/Python.
podman_work=$1
prefix=$2
root=$podman_work/image

export CONTAINERS_CONF=$podman_work/containers.conf
cat >"$CONTAINERS_CONF" <<CONF
[engine]
runtime = "runc"  # crun refuses hybrid cgroups
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
CONF

mkdir -p "$root"/{bin,etc,tmp,data} "$root$(dirname "$prefix")"
chmod 1777 "$root/tmp"
chown 999:999 "$root/data"
# A conda prefix cannot be moved, so it keeps its path.
cp --archive --link "$prefix" "$root$prefix"
find "$root$prefix" -name 'plpython3u.control' -delete
rm -rf "$root$prefix"/{include,lib/*python*,share/man,share/terminfo}  # less to import
cp /bin/sh "$root/bin/sh"
libc=$(dirname "$(ldd /bin/sh | awk '/libc\.so/ {print $3}')")
loader=$(ldd /bin/sh | awk '/ld-linux/ {print $1}')
cp --parents --dereference "$loader" "$libc"/lib{c,m,dl,rt,pthread,resolv,util}.so.[0-9] "$root"
echo "postgres:x:999:999::/tmp:/bin/sh" >"$root/etc/passwd"
cat >"$root/start" <<'START'
set -e
echo "$POSTGRES_PASSWORD" >/tmp/password
initdb --username="$POSTGRES_USER" --pwfile=/tmp/password --auth=scram-sha-256 --encoding=UTF8
echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
echo "CREATE DATABASE $POSTGRES_DB" | postgres --single postgres
exec postgres -c listen_addresses='*'
START

export PGDENSE_TEST_IMAGE=localhost/pgdense-postgis:ci
tar --create --directory "$root" . | podman import --quiet \
    --change "USER 999" --change 'CMD ["/bin/sh", "/start"]' --change "ENV PGDATA=/data" \
    --change "ENV PATH=$prefix/bin:/bin" --change "ENV PROJ_DATA=$prefix/share/proj" \
    - "$PGDENSE_TEST_IMAGE"
podman image prune --force >/dev/null

export DOCKER_HOST=unix://$podman_work/podman.sock
podman system service --time 0 "$DOCKER_HOST" &
export PGDENSE_TEST_NETWORK=slirp4netns TESTCONTAINERS_RYUK_DISABLED=true
export TESTCONTAINERS_HOST_OVERRIDE=127.0.0.1 TESTCONTAINERS_CONNECTION_MODE=docker_host
