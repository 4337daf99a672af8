# Source this, as root on Debian, to get a private Docker engine that the tests can use.
# It needs no image registry and leaves the machine's networking alone. Sourcing it again is quick.

docker_home=${SCIPROCTOR_CI_DOCKER:-/var/tmp/sciproctor-docker}
export DOCKER_HOST=unix://$docker_home/docker.sock
export SCIPROCTOR_DOCKER_BASE=sciproctor-ci-base:1
export SCIPROCTOR_DOCKER_WHEELS=$docker_home/wheels

# Debian's own client, since another may not speak this engine's version of the API.
engine_answers() { /usr/bin/docker version >/dev/null 2>&1; }

install_engine() {
    [ -x /usr/sbin/dockerd ] && [ -x /usr/sbin/debootstrap ] && return
    apt-get update -qq &&
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends docker.io debootstrap
}

start_engine() {
    engine_answers && return
    mkdir -p "$docker_home"
    setsid /usr/sbin/dockerd --data-root "$docker_home/data" --exec-root "$docker_home/exec" \
        --pidfile "$docker_home/pid" -H "$DOCKER_HOST" \
        --iptables=false --ip6tables=false --bridge=none --ip-forward=false --ip-masq=false \
        </dev/null >"$docker_home/log" 2>&1 &
    for _ in $(seq 120); do
        engine_answers && return
        sleep 0.5
    done
    tail "$docker_home/log" >&2
    return 1
}

make_base_image() (
    /usr/bin/docker image inspect "$SCIPROCTOR_DOCKER_BASE" >/dev/null 2>&1 && exit
    . /etc/os-release
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $VERSION_CODENAME" | head -n 1)
    root=$docker_home/base
    rm -rf "$root"
    /usr/sbin/debootstrap --variant=minbase --include=python3,python3-venv,procps,curl,ca-certificates \
        "$VERSION_CODENAME" "$root" "$mirror" >"$docker_home/debootstrap.log" || exit
    tar -C "$root" --exclude='*.deb' -c . | /usr/bin/docker import - "$SCIPROCTOR_DOCKER_BASE" >/dev/null &&
        rm -rf "$root"
)

# Builds have no network under this engine, so the packages come from a folder.
download_wheels() (
    requirements=$(git rev-parse --show-toplevel 2>/dev/null || pwd)/sciproctor/sandbox/recipe/requirements.txt
    cmp -s "$requirements" "$SCIPROCTOR_DOCKER_WHEELS/requirements.txt" && exit
    version=$(/usr/bin/docker run --rm --network none "$SCIPROCTOR_DOCKER_BASE" \
        python3 -c 'import sys; print("%d.%d" % sys.version_info[:2])') || exit
    rm -rf "$SCIPROCTOR_DOCKER_WHEELS"
    python3 -m pip download -qq --only-binary=:all: --python-version "$version" \
        --dest "$SCIPROCTOR_DOCKER_WHEELS" -r "$requirements" &&
        cp "$requirements" "$SCIPROCTOR_DOCKER_WHEELS"
)

install_engine && start_engine && make_base_image && download_wheels
