# Sourced by the scripts beside it. Each makes its environment on first use, and keeps it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

environments=${CI_ENVIRONMENTS:-$PWD/.venv/ci}
PATH=$PWD/.venv/bin:$PATH:/usr/sbin:/sbin
mkdir -p "$environments"

# conda_environment FOLDER ARGUMENT...: install these packages of conda-forge, unless it is done.
conda_environment() {
    [ -d "$1/conda-meta" ] || micromamba create --yes --quiet --channel conda-forge --prefix "$@"
}

# unpack_debian FOLDER PACKAGE...: unpack without installing, so that no package starts a daemon.
unpack_debian() (
    [ -d "$1" ] && exit
    mkdir -p "$1.part" && cd "$1.part"
    apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${@:2}"
    for package in *.deb; do dpkg --extract "$package" . && rm "$package"; done
    mv "$1.part" "$1"
)

# find_tests NAME[::TEST]...: set `tests` to the files and folders of these names, wherever they lie.
find_tests() {
    local given name found
    tests=()
    for given; do
        name=${given%%::*}
        mapfile -t found < <(find tests -path "*/$name")
        ((${#found[@]})) || { echo "there is no $name under tests/" >&2 && return 1; }
        tests+=("${found[@]/%/${given#"$name"}}")
    done
}
